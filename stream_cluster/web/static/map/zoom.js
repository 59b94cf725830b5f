// Zooming and panning the map, by its buttons, the wheel and dragging.

import { html } from "../common/dom.js";
import { linear } from "../common/scales.js";

const ZOOM_STEP = 1.6;
const DEEPEST = 1e6;
const DRAG_PIXELS = 4;

export class Zoom {
  /** The frame that the reader has chosen, or null. */
  frame = null;
  wasDragged = false;
  #depth = 1;
  #map;

  /** `map` has `view()` for what is drawn now, `focus()` for the place to zoom in on, and `redraw()`. */
  constructor(container, map) {
    this.#map = map;
    const button = (label, text, onclick) =>
      html("button", { type: "button", class: "button", "aria-label": label, title: label, onclick }, text);
    container.append(
      html(
        "div",
        { class: "zoom" },
        button("Zoom in", "+", () => this.#by(ZOOM_STEP, map.focus())),
        button("Zoom out", "−", () => this.#by(1 / ZOOM_STEP)),
        button("Reset the zoom", "Fit", () => this.set(null)),
      ),
    );
    container.addEventListener("wheel", (event) => this.#onWheel(event, container), { passive: false });
    container.querySelector("canvas").addEventListener("pointerdown", (event) => this.#drag(event));
  }

  set(frame, depth = 1) {
    [this.frame, this.#depth] = [frame, depth];
    this.#map.redraw();
  }

  /** Zoom about the place `fixed`, or about the middle. */
  #by(factor, fixed) {
    const frame = this.frame ?? this.#map.view()?.frame;
    const depth = this.#depth * factor;
    if (!frame || depth > DEEPEST || depth < 1 / DEEPEST) return;
    const scaled = (axis) => {
      const pivot = fixed?.[axis] ?? (frame[axis][0] + frame[axis][1]) / 2;
      return frame[axis].map((end) => pivot + (end - pivot) / factor);
    };
    this.set({ x: scaled("x"), y: scaled("y") }, depth);
  }

  #onWheel(event, container) {
    const view = this.#map.view();
    // Past the whole map, the wheel goes on to scroll the page.
    if (!view || (event.deltaY >= 0 && this.#depth <= 1)) return;
    event.preventDefault();
    const factor = Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 200, 0.4));
    if (factor < 1 && this.#depth * factor <= 1.001) return this.set(null);
    const { left, top } = container.getBoundingClientRect();
    this.#by(factor, {
      x: linear([view.left, view.right], view.frame.x)(event.clientX - left),
      y: linear([view.bottom, view.top], view.frame.y)(event.clientY - top),
    });
  }

  #drag(start) {
    const { target } = start;
    const view = this.#map.view();
    this.wasDragged = false;
    if (!view || start.button || (start.pointerType === "touch" && !this.frame)) return;
    const shifted = ([low, high], share) => [low + (high - low) * share, high + (high - low) * share];
    const move = ({ clientX, clientY }) => {
      const [across, down] = [clientX - start.clientX, clientY - start.clientY];
      this.wasDragged ||= Math.hypot(across, down) > DRAG_PIXELS;
      if (!this.wasDragged) return;
      const x = shifted(view.frame.x, -across / (view.right - view.left));
      this.set({ x, y: shifted(view.frame.y, down / (view.bottom - view.top)) }, this.#depth);
    };
    target.setPointerCapture(start.pointerId);
    target.addEventListener("pointermove", move);
    target.addEventListener("lostpointercapture", () => target.removeEventListener("pointermove", move), { once: true });
  }
}
