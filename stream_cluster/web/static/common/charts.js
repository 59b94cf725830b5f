// Line charts: a bare one for a tile, and one with axes.

import { html, onWidth, show, svg } from "./dom.js";
import { extentOf, linear, ticksOf } from "./scales.js";

const pathThrough = (points) =>
  points.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

function lineOverArea(points, floor) {
  if (!points.length) return [];
  const line = pathThrough(points);
  return [
    svg("path", { class: "area", d: `${line}V${floor}H${points[0][0]}Z` }),
    svg("path", { class: "line", d: line }),
  ];
}

/** `values` from left to right, over a scale from zero to at least `ceiling`. Nulls are bridged. */
export function sparkline(values, ceiling = 0) {
  const x = linear([0, values.length - 1], [0, 200]);
  const y = linear([0, Math.max(ceiling, extentOf(values)[1])], [39, 4]);
  const points = values.flatMap((value, index) => (value === null ? [] : [[x(index), y(value)]]));
  const frame = { class: "sparkline", viewBox: "0 0 200 40", preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg", frame, lineOverArea(points, 40));
}

const LOG_TICKS = [1, 10, 100, 1000].flatMap((power) => [power, 2 * power, 5 * power]);
const CHART_MARGIN = { top: 22, right: 12, bottom: 38, left: 56 };

/**
 * A chart of `ys` over whole-numbered `xs` that follows its container's width.
 * Its `mark(marks)` rules a line at each `{ x, label }`.
 */
export function lineChart({ title, xs, ys, xLabel, format, height = 240, fromZero = true, isLog = false }) {
  const element = html("div", { class: "chart", "--height": `${height}px` });
  const known = xs.map((x, index) => [x, ys[index]]).filter(([, value]) => Number.isFinite(value));
  const [least, most] = extentOf(ys);
  const room = (most - least) * 0.08 || Math.abs(most) * 0.08 || 1;
  const xRange = xs.length > 1 ? extentOf(xs) : [xs[0] - 1, xs[0] + 1];
  const yRange = [least < 0 ? least - room : fromZero ? 0 : Math.max(0, least - room), most + room];
  const floor = height - CHART_MARGIN.bottom;
  let marks = [];

  function draw(width) {
    const right = width - CHART_MARGIN.right;
    const warp = isLog ? Math.log : (value) => value;
    const along = linear(xRange.map(warp), [CHART_MARGIN.left + 8, right]);
    const x = (value) => along(warp(value));
    const xTicks = isLog ? LOG_TICKS.filter((value) => value >= xRange[0] && value <= xRange[1]) : ticksOf(xRange, width / 70, 1).values;
    const y = linear(yRange, [floor, CHART_MARGIN.top]);
    const yTicks = ticksOf(yRange, height / 60);
    const rule = ({ x: at, label }) => {
      const point = known.find(([candidate]) => candidate === at);
      const anchor = x(at) > right - 70 ? "end" : x(at) < CHART_MARGIN.left + 70 ? "start" : "middle";
      return [
        svg("path", { class: "rule", d: `M${x(at)} ${CHART_MARGIN.top - 4}V${floor}` }),
        svg("text", { class: "strong", x: x(at), y: 11, "text-anchor": anchor }, label),
        point && svg("circle", { class: "marked", cx: x(at), cy: y(point[1]), r: 4.5 }),
      ];
    };
    const dot = ([at, value]) =>
      svg("circle", { class: "dot", cx: x(at), cy: y(value), r: 2.5 }, svg("title", {}, `${at}: ${format(value)}`));
    const summary = `${title}: from ${format(known[0]?.[1])} to ${format(known.at(-1)?.[1])}`;
    show(
      element,
      svg(
        "svg",
        { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": summary },
        yTicks.values.map((value) => [
          svg("path", { class: "grid", d: `M${CHART_MARGIN.left} ${y(value)}H${right}` }),
          svg("text", { x: CHART_MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value, yTicks.step)),
        ]),
        xTicks.map((value) =>
          svg("text", { x: x(value), y: floor + 17, "text-anchor": "middle" }, value),
        ),
        svg("text", { x: (CHART_MARGIN.left + right) / 2, y: height - 4, "text-anchor": "middle" }, xLabel),
        lineOverArea(
          known.map(([at, value]) => [x(at), y(value)]),
          floor,
        ),
        known.length < width / 10 && known.map(dot),
        marks.map(rule),
      ),
    );
  }

  onWidth(element, draw);
  const mark = (wanted) => {
    marks = wanted;
    if (element.clientWidth) draw(element.clientWidth);
  };
  return { element, mark };
}
