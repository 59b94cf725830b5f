// The map: points and cluster centres on a plane. Whatever is given a new place glides to it.

import { badge, nameOf } from "../clusters/profiles.js";
import { html, prefersStillness, show } from "../common/dom.js";
import { percent, plural } from "../common/format.js";
import { Markers } from "./markers.js";
import { isInView, paintAxes, paintCentres, paintPoints, pixelOf } from "./painting.js";
import { linear } from "../common/scales.js";
import { frameAround, withEqualUnits } from "./viewport.js";
import { Zoom } from "./zoom.js";

const POINTER_REACH = 16;
const TRAIL_LENGTH = 20;
const FADE_IN_MS = 250;

/** How to read the plane, in words. */
export function describePlane({ kind, dimensions, explained }) {
  if (kind === "axes") return "In the input's units";
  if (kind === "islands") return "Similar clusters are neighbours; gaps are not to scale";
  const holds = explained === null ? "" : ` that holds ${percent(explained)} of their spread`;
  return `${plural(dimensions, "feature")} seen on a plane${holds}`;
}

export class ClusterMap {
  #canvas = html("canvas", { role: "img" });
  #tooltip = html("div", { class: "tooltip", hidden: true });
  #plane = null;
  #points = [];
  #centres = [];
  #frame = null;
  #shownFrame = null;
  #view = null;
  #selected = null;
  #paintedAt = 0;
  #settlesAt = 0;
  #isScheduled = false;
  #markers;
  #zoom;
  #glideMs;
  #fadesOldPoints;

  constructor(container, { onSelect, glideMs = 220, fadesOldPoints = false }) {
    this.#glideMs = glideMs;
    this.#fadesOldPoints = fadesOldPoints;
    this.#markers = new Markers(onSelect);
    container.append(this.#canvas, this.#markers.element, this.#tooltip);
    this.#zoom = new Zoom(container, {
      view: () => this.#view,
      focus: () => this.#centres.find(({ id, shown }) => id === this.#selected && isInView(this.#view, shown)),
      redraw: () => this.#wake(),
    });
    addEventListener("beforeprint", () => this.#plane && this.#paint(Infinity));
    addEventListener("afterprint", () => this.#wake());
    new ResizeObserver(() => this.#wake()).observe(this.#canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#wake());
    this.#canvas.addEventListener("pointermove", (event) => this.#describe(event));
    this.#canvas.addEventListener("pointerleave", () => (this.#tooltip.hidden = true));
    this.#canvas.addEventListener("click", (event) => {
      if (!this.#zoom.wasDragged) onSelect(this.#nearest(event)?.cluster ?? null);
    });
  }

  /**
   * Show `points` (`{ key, x, y, cluster, outlier, id, appearsAt }`) and `centres` (`{ id, x, y, name, share }`).
   * A centre that was not there before sets out from its `parent`, if it has one.
   */
  update({ plane, points, centres, keepsTrails = true }) {
    const isSamePlane = plane.number === this.#plane?.number;
    if (plane.kind !== this.#plane?.kind) this.#zoom.set(null);
    // One feature has no second axis, so its points are spread upwards by their keys.
    const spread = (key) => ((key * 0.618034) % 1) + ((key * key * 0.414214) % 1) - 1;
    const oldPoints = new Map(this.#points.map((point) => [point.key, point]));
    this.#points = points.map((given) => {
      const point = { ...given, y: plane.axes.length === 1 ? spread(given.key) : given.y };
      return { ...point, shown: oldPoints.get(point.key)?.shown ?? { x: point.x, y: point.y } };
    });
    const oldCentres = new Map(this.#centres.map((centre) => [centre.id, centre]));
    this.#centres = centres.map((centre) => {
      const old = oldCentres.get(centre.id);
      const { x, y } = (old ?? oldCentres.get(centre.parent))?.shown ?? centre;
      const stop = old && (old.x !== centre.x || old.y !== centre.y) ? [{ x: old.x, y: old.y }] : [];
      const trail = old && isSamePlane && keepsTrails ? [...old.trail, ...stop].slice(-TRAIL_LENGTH) : [];
      return { ...centre, cluster: centre.id, shown: { x, y }, trail };
    });
    this.#plane = plane;
    this.#frame = frameAround(this.#points, this.#centres, isSamePlane ? this.#frame : null);
    this.#shownFrame ??= structuredClone(this.#frame);
    const summary = `${plural(points.length, "point")} around ${plural(centres.length, "cluster centre")}`;
    this.#canvas.setAttribute("aria-label", `${summary}. ${describePlane(plane)}.`);
    const lastArrival = points.at(-1)?.appearsAt ?? 0;
    this.#settlesAt = Math.max(performance.now() + 7 * this.#glideMs, lastArrival + FADE_IN_MS);
    this.#wake();
  }

  /** Dim all clusters but this one; null dims none. */
  select(id) {
    this.#selected = id;
    this.#wake();
  }

  #wake() {
    if (this.#isScheduled || !this.#plane) return;
    this.#isScheduled = true;
    requestAnimationFrame((now) => {
      this.#isScheduled = false;
      const isSettled = now >= this.#settlesAt || prefersStillness();
      this.#glide(isSettled ? 1 : 1 - Math.exp(-Math.min(now - this.#paintedAt, 50) / this.#glideMs));
      this.#paint(isSettled ? Infinity : now);
      this.#paintedAt = now;
      if (!isSettled) this.#wake();
    });
  }

  #glide(fraction) {
    const approach = (shown, target, keys) =>
      keys.forEach((key) => (shown[key] += (target[key] - shown[key]) * fraction));
    for (const thing of [...this.#points, ...this.#centres]) approach(thing.shown, thing, ["x", "y"]);
    for (const axis of ["x", "y"]) approach(this.#shownFrame[axis], this.#frame[axis], [0, 1]);
  }

  #layOut(width, height) {
    const { kind, axes, equal_units } = this.#plane;
    const hasTicks = kind === "axes";
    const box = { left: hasTicks && axes.length > 1 ? 50 : 0, right: width, top: 0, bottom: height - (hasTicks ? 22 : 0) };
    const wanted = this.#zoom.frame ?? this.#shownFrame;
    const frame = equal_units ? withEqualUnits(wanted, box.right - box.left, box.bottom) : wanted;
    const style = getComputedStyle(this.#canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    return {
      ...box,
      frame,
      x: linear(frame.x, [box.left, box.right]),
      y: linear(frame.y, [box.bottom, box.top]),
      selected: this.#selected,
      isZoomed: Boolean(this.#zoom.frame),
      reserved: [{ x: width - 52, y: 14, width: 104, height: 28 }], // By the zoom's buttons.
      theme: {
        font: style.fontFamily,
        ground: colour("surface"),
        grid: colour("grid"),
        ink: colour("ink"),
        muted: colour("muted"),
        faint: colour("faint"),
      },
    };
  }

  #paint(now) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!width || !height) return;
    // Setting the size also clears the canvas.
    this.#canvas.width = width * devicePixelRatio;
    this.#canvas.height = height * devicePixelRatio;
    const context = this.#canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.#view = this.#layOut(width, height);
    const newest = this.#points.length - 1;
    const opacityOf = ({ appearsAt = -FADE_IN_MS }, index) =>
      Math.min((now - appearsAt) / FADE_IN_MS, 1) * (this.#fadesOldPoints ? 0.85 - (newest - index) / 2400 : 0.65);
    paintAxes(context, this.#view, this.#plane);
    paintPoints(context, this.#view, this.#points, opacityOf);
    context.font = `500 11px ${this.#view.theme.font}`;
    const markers = this.#markers.arrange(this.#view, this.#centres, this.#points, (text) => context.measureText(text).width);
    paintCentres(context, this.#view, this.#centres, markers);
    this.#canvas.classList.toggle("zoomed", this.#view.isZoomed);
  }

  #nearest({ offsetX, offsetY }) {
    if (!this.#view) return null;
    const within = (things, reach) => {
      let nearest = null;
      for (const thing of things) {
        if (this.#view.isZoomed && !isInView(this.#view, thing.shown)) continue;
        const [x, y] = pixelOf(this.#view, thing.shown);
        const distance = Math.hypot(x - offsetX, y - offsetY);
        if (distance < reach) [nearest, reach] = [thing, distance];
      }
      return nearest;
    };
    return within(this.#centres, 5) ?? within(this.#points, POINTER_REACH);
  }

  #describe(event) {
    const thing = this.#nearest(event);
    this.#tooltip.hidden = !thing;
    this.#canvas.classList.toggle("pointing", Boolean(thing));
    if (!thing) return;
    const centre = this.#centres.find(({ id }) => id === thing.cluster);
    const { given = thing.cluster } = thing;
    const facts =
      thing === centre
        ? ["Centre", centre.share && percent(centre.share)]
        : [thing.id, thing.text, thing.outlier && "outlier", given !== thing.cluster && `labelled ${given} by an earlier model`];
    show(
      this.#tooltip,
      badge(thing.cluster),
      html("strong", {}, nameOf(centre ?? { id: thing.cluster })),
      html("span", {}, facts.filter(Boolean).join(" · ")),
    );
    const room = this.#canvas.clientWidth - this.#tooltip.offsetWidth;
    this.#tooltip.style.left = `${Math.max(0, Math.min(event.offsetX + 14, room))}px`;
    this.#tooltip.style.top = `${event.offsetY + 14}px`;
  }
}
