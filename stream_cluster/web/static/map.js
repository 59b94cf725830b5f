// The map: points and cluster centres on a plane. Whatever is given a new place glides to it.

import { badge, nameOf } from "./profiles.js";
import { html, prefersStillness, show } from "./dom.js";
import { percent, plural } from "./format.js";
import { paintAxes, paintCentres, paintPoints, pixelOf } from "./painting.js";
import { linear } from "./scales.js";
import { frameAround, withEqualUnits } from "./viewport.js";

const POINTER_REACH = 16;
const TRAIL_LENGTH = 20;
const FADE_IN_MS = 250;
const MOST_OUTLINED = 600;

/** What the plane's axes are, in words. */
export function describePlane(plane) {
  if (plane.explained === null) return "In the input's units";
  return `${plural(plane.dimensions, "feature")} seen on a plane that holds ${percent(plane.explained)} of their spread`;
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
  #glideMs;
  #fadesOldPoints;

  constructor(container, { onSelect, glideMs = 220, fadesOldPoints = false }) {
    this.#glideMs = glideMs;
    this.#fadesOldPoints = fadesOldPoints;
    container.append(this.#canvas, this.#tooltip);
    new ResizeObserver(() => this.#wake()).observe(this.#canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#wake());
    this.#canvas.addEventListener("pointermove", (event) => this.#describe(event));
    this.#canvas.addEventListener("pointerleave", () => (this.#tooltip.hidden = true));
    this.#canvas.addEventListener("click", (event) => onSelect(this.#nearest(event)?.cluster ?? null));
  }

  /**
   * Show `points` (`{ key, x, y, cluster, outlier, id, appearsAt }`) and `centres` (`{ id, x, y, name, share }`).
   * A centre that was not there before sets out from its `parent`, if it has one.
   */
  update({ plane, points, centres, keepsTrails = true }) {
    const isSamePlane = plane.number === this.#plane?.number;
    // One feature has no second axis, so its points are spread upwards by their keys.
    const spread = (key) => ((key * 0.618034) % 1) + ((key * key * 0.414214) % 1) - 1;
    const oldPoints = new Map(this.#points.map((point) => [point.key, point]));
    this.#points = points.map((given) => {
      const point = { ...given, y: plane.axes[1] ? given.y : spread(given.key) };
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
    const [across, up] = this.#plane.axes;
    const box = { left: up?.measured ? 50 : 0, right: width, top: 0, bottom: height - (across.measured ? 22 : 0) };
    const equalUnits = this.#plane.equal_units;
    const frame = equalUnits ? withEqualUnits(this.#shownFrame, box.right - box.left, box.bottom) : this.#shownFrame;
    const style = getComputedStyle(this.#canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    return {
      ...box,
      frame,
      x: linear(frame.x, [box.left, box.right]),
      y: linear(frame.y, [box.bottom, box.top]),
      selected: this.#selected,
      crowded: this.#centres.length > MOST_OUTLINED,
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
    paintAxes(context, this.#view, this.#plane.axes);
    paintPoints(context, this.#view, this.#points, opacityOf);
    paintCentres(context, this.#view, this.#centres, this.#points);
  }

  #nearest({ offsetX, offsetY }) {
    if (!this.#view) return null;
    const within = (things, reach) => {
      let nearest = null;
      for (const thing of things) {
        const [x, y] = pixelOf(this.#view, thing.shown);
        const distance = Math.hypot(x - offsetX, y - offsetY);
        if (distance < reach) [nearest, reach] = [thing, distance];
      }
      return nearest;
    };
    return within(this.#centres, this.#centres.length > 40 ? 4 : 12) ?? within(this.#points, POINTER_REACH);
  }

  #describe(event) {
    const thing = this.#nearest(event);
    this.#tooltip.hidden = !thing;
    this.#canvas.classList.toggle("pointing", Boolean(thing));
    if (!thing) return;
    const centre = this.#centres.find(({ id }) => id === thing.cluster);
    const facts =
      thing === centre ? ["Centre", centre.share && percent(centre.share)] : [thing.id, thing.outlier && "outlier"];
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
