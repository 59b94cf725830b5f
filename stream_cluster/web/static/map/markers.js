// The buttons that mark centres on the map, and their captions. Each takes a free spot near its centre, or is left out.

import { nameOf } from "../clusters/profiles.js";
import { colourOf } from "../common/colours.js";
import { html } from "../common/dom.js";
import { clamp } from "../common/scales.js";
import { isInView, pixelOf } from "./painting.js";

const MARKER = 22;
const AREA_FOR_A_MARKER = 1500;
const AREA_FOR_A_CAPTION = 13_000;
const CAPTION_LINE = /\S.{0,19}(?:$|[_=]|(?= ))|\S.{0,19}/gu;
const CAPTION_LINES = 3;
const LINE_HEIGHT = 13;
const TIGHT = 13; // A marker would hide a cluster whose points lie this near its centre, on average.
const SPOTS = [0, 1, 2].flatMap((ring) =>
  Array.from({ length: 6 * ring || 1 }, (_, step) => {
    const angle = (step * Math.PI) / (3 * ring || 1);
    return [28 * ring * Math.sin(angle), -28 * ring * Math.cos(angle)];
  }),
);

const overlap = (one, other) =>
  Math.abs(one.x - other.x) < (one.width + other.width) / 2 + 1 &&
  Math.abs(one.y - other.y) < (one.height + other.height) / 2 + 1;

function linesOf(words) {
  const lines = words.match(CAPTION_LINE) ?? [];
  return lines.length > CAPTION_LINES ? [...lines.slice(0, CAPTION_LINES - 1), `${lines[CAPTION_LINES - 1]}…`] : lines;
}

function tightClusters(view, points, centres) {
  const tallies = new Map(centres.map(({ id, shown }) => [id, { at: pixelOf(view, shown), excess: 0 }]));
  for (const point of points) {
    const tally = tallies.get(point.cluster);
    if (!tally || point.outlier) continue;
    const [x, y] = pixelOf(view, point.shown);
    tally.excess += Math.hypot(x - tally.at[0], y - tally.at[1]) - TIGHT;
  }
  return new Set([...tallies].filter(([, { excess }]) => excess < 0).map(([id]) => id));
}

export class Markers {
  element = html("div", { class: "markers" });
  #buttons = new Map();
  #onSelect;

  constructor(onSelect) {
    this.#onSelect = onSelect;
  }

  /** Move the markers. Returns `{ centre, x, y }` for each. `widthOf` measures a caption. */
  arrange(view, centres, points, widthOf) {
    const area = (view.right - view.left) * (view.bottom - view.top);
    const taken = [...view.reserved];
    const take = (boxes) => {
      const inside = boxes.map((box) => ({
        ...box,
        x: clamp(box.x, view.left + box.width / 2, view.right - box.width / 2),
        y: clamp(box.y, view.top + box.height / 2, view.bottom - box.height / 2),
      }));
      const free = inside.find((box) => !taken.some((other) => overlap(box, other)));
      if (free) taken.push(free);
      return free;
    };
    const rank = ({ id, share = 0 }) => (id === view.selected ? 2 : share);
    const visible = centres.filter(({ shown }) => !view.isZoomed || isInView(view, shown));
    const wanted = visible.sort((one, other) => rank(other) - rank(one)).slice(0, area / AREA_FOR_A_MARKER);
    const isRoomy = wanted.length < area / AREA_FOR_A_CAPTION;
    const tight = isRoomy ? tightClusters(view, points, wanted) : new Set();
    const placed = wanted.flatMap((centre) => {
      const [x, y] = pixelOf(view, centre.shown);
      const size = { width: Math.max(MARKER, 7 * String(centre.id).length + 8), height: MARKER };
      const spots = tight.has(centre.id) ? SPOTS.slice(1) : SPOTS; // The first is the centre itself.
      const box = take(spots.map(([dx, dy]) => ({ x: x + dx, y: y + dy, ...size })));
      return box ? [{ centre, ...box }] : [];
    });
    // Names that people gave come before descriptions.
    for (const marker of placed.toSorted((one, other) => !one.centre.name - !other.centre.name)) {
      const { centre, x, y } = marker;
      const words = centre.name ?? ((isRoomy || centre.id === view.selected) && centre.headline);
      if (!words) continue;
      const lines = linesOf(words);
      const [width, height] = [Math.max(...lines.map(widthOf)) + 6, lines.length * LINE_HEIGHT];
      const [aside, below] = [(width + marker.width) / 2 + 2, (height + MARKER) / 2 + 2];
      const spots = [[0, below], [0, -below], [aside, 0], [-aside, 0]];
      const box = take(spots.map(([dx, dy]) => ({ x: x + dx, y: y + dy, width, height })));
      marker.caption = box && { text: lines.join("\n"), ...box };
    }
    this.#show(view, placed);
    return placed;
  }

  #show(view, placed) {
    const unused = new Set(this.#buttons.keys());
    const move = (element, { x, y }) => Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
    for (const marker of placed) {
      const { centre } = marker;
      unused.delete(centre.id);
      const [button, caption] = this.#buttons.get(centre.id) ?? this.#add(centre.id);
      button.title = nameOf(centre) + (isInView(view, centre.shown) ? "" : ", beyond the edge");
      button.setAttribute("aria-pressed", centre.id === view.selected);
      button.classList.toggle("beyond", !isInView(view, centre.shown));
      move(button, marker);
      caption.hidden = !marker.caption;
      caption.textContent = marker.caption?.text ?? "";
      if (marker.caption) move(caption, marker.caption);
    }
    for (const id of unused) {
      this.#buttons.get(id).forEach((element) => element.remove());
      this.#buttons.delete(id);
    }
  }

  #add(id) {
    const onclick = () => this.#onSelect(id);
    const button = html("button", { type: "button", class: "marker", "--colour": colourOf(id), onclick }, `${id}`);
    const pair = [button, html("span", { class: "caption" })];
    this.element.append(...pair);
    this.#buttons.set(id, pair);
    return pair;
  }
}
