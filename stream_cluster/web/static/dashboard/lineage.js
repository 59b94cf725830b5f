// The lineage: a lane for each cluster across the model's versions, as thick as its share, and its changes in words.

import { colourOf, inkOn } from "../common/colours.js";
import { emptyState, html, svg } from "../common/dom.js";
import { moment, percent, plural } from "../common/format.js";
import { badge, nameOf } from "../clusters/profiles.js";

const LANE_HEIGHT = 28;
const LANES_LEFT = 44;
const AXIS_HEIGHT = 38;

/** The stretches `[first, last]` of versions in which a cluster lived. */
function livesOf(shares) {
  const lives = [];
  shares.forEach((share, index) => {
    if (share === null) return;
    if (lives.at(-1)?.[1] === index - 1) lives.at(-1)[1] = index;
    else lives.push([index, index]);
  });
  return lives;
}

function ribbon(lane, [first, last], { x, y, halfWidth }) {
  // A change of under a pixel would only roughen the edge.
  let held = -Infinity;
  const halves = lane.shares.slice(first, last + 1).map(halfWidth);
  const steadied = halves.map((half) => (held = Math.abs(half - held) < 0.75 ? held : half));
  const edge = (sign) => {
    const stops = steadied.map((half) => y + sign * half);
    const points = stops.flatMap((at, step) => [
      `${x(first + step + (step ? 0.3 : 0))} ${at}`,
      `${x(first + step + 1)} ${at}`,
    ]);
    return sign < 0 ? points : points.reverse();
  };
  const title = svg("title", {}, `${nameOf(lane)}: ${percent(lane.shares[last])}`);
  return svg("path", { class: "ribbon", d: `M${[...edge(-1), ...edge(1)].join("L")}Z` }, title);
}

function laneOf(lane, geometry) {
  const { x, y, versions } = geometry;
  const lives = livesOf(lane.shares);
  const isGone = lane.shares.at(-1) === null;
  return svg(
    "g",
    { "--colour": colourOf(lane.id), "--on-colour": inkOn(lane.id), class: isGone ? "lane gone" : "lane" },
    svg("path", { class: "grid", d: `M${x(0)} ${y}H${x(versions)}` }),
    svg("rect", { x: 0, y: y - 10, width: 32, height: 20, rx: 10 }),
    svg("text", { x: 16, y: y + 4, "text-anchor": "middle" }, lane.id),
    lives.map(([first, last], index) => [
      index > 0 && svg("path", { class: "absence", d: `M${x(lives[index - 1][1] + 1)} ${y}H${x(first)}` }),
      ribbon(lane, [first, last], geometry),
      first > 0 && svg("circle", { class: "birth", cx: x(first), cy: y, r: 5 }),
      last < versions - 1 && svg("path", { class: "death", d: `M${x(last + 1)} ${y - 7}v14` }),
    ]),
  );
}

/** Curves from a parent's lane to what split off it, and from a lane that ended to the one that absorbed it. */
function linksOf(change, at, reach, rowOf) {
  const pairs = change.from.flatMap((from) => change.to.map((to) => [from, to]));
  return pairs
    .filter(([from, to]) => from !== to && rowOf.has(from) && rowOf.has(to))
    .map(([from, to]) => {
      const [start, end] = change.kind === "split" ? [at - reach, at] : [at, at + reach];
      const middle = (start + end) / 2;
      const d = `M${start} ${rowOf.get(from)}C${middle} ${rowOf.get(from)} ${middle} ${rowOf.get(to)} ${end} ${rowOf.get(to)}`;
      return svg("path", { class: "link", "--colour": colourOf(change.kind === "split" ? to : from), d });
    });
}

export function timelineOf({ versions, lanes }, width) {
  const column = (width - LANES_LEFT) / versions.length;
  const x = (index) => LANES_LEFT + index * column;
  const floor = lanes.length * LANE_HEIGHT;
  const rowOf = new Map(lanes.map((lane, row) => [lane.id, (row + 0.5) * LANE_HEIGHT]));
  const largest = Math.max(...lanes.flatMap((lane) => lane.shares));
  const halfWidth = (share) => 1 + (5.5 * share) / largest;
  const labelEvery = Math.ceil(104 / column);
  const axis = versions.map(
    ({ version, created }, index) =>
      index % labelEvery === 0 &&
      (index === 0 || x(index) < width - 80) && [
        svg("path", { class: "grid", d: `M${x(index)} 0V${floor + AXIS_HEIGHT - 4}` }),
        svg("text", { class: "strong", x: x(index) + 6, y: floor + 17 }, `v${version}`),
        svg("text", { x: x(index) + 6, y: floor + 31 }, moment(created)),
      ],
  );
  const links = versions.map(({ changes }, index) => {
    const reach = Math.min(36, x(index) - x(0), x(versions.length) - x(index));
    return index > 0 && changes.map((change) => linksOf(change, x(index), reach, rowOf));
  });
  const summary = `${plural(lanes.length, "cluster")} over ${plural(versions.length, "version")}`;
  return svg(
    "svg",
    { width, height: floor + AXIS_HEIGHT, role: "img", "aria-label": summary },
    axis,
    links,
    lanes.map((lane) => laneOf(lane, { x, y: rowOf.get(lane.id), halfWidth, versions: versions.length })),
  );
}

function inWords({ kind, from, to, more }) {
  const badges = (ids) => ids.map(badge);
  const others = more > 0 && `and ${plural(more, "other")}`;
  const word = (text) => text && html("span", {}, text);
  switch (kind) {
    case "split":
      return [badges(from), word("split into"), badges(to), word(others)];
    case "merged":
      return [badges(from), word(others), word("merged into"), badges(to)];
    case "died":
      return [badges(from), word(others), word("died out")];
    default:
      return [badges(to), word(others), word(kind === "born" ? "appeared" : kind)];
  }
}

export function changeLogOf({ versions }) {
  const entries = versions
    .toReversed()
    .flatMap(({ version, created, changes }) =>
      changes.map((change) =>
        html("li", {}, html("p", {}, inWords(change)), html("small", {}, `v${version} · ${moment(created)}`)),
      ),
    );
  if (entries.length) return html("ol", { class: "changes" }, entries);
  return emptyState("No changes", "No cluster came or went in these versions.");
}
