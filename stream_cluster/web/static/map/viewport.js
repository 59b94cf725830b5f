// Which part of the plane the map shows. It holds still for as long as it frames the data well.

import { extentOf } from "../common/scales.js";

const ROOM = 0.08;
const LOOSEST_FIT = 1.6;
const STRAYS = 0.01;

function rangeAlong(axis, current, points, centres) {
  const along = (things) => things.map((thing) => thing[axis]);
  const members = points.filter((point) => !point.outlier);
  const [first, last] = members.length > centres.length ? extentOf(along(members), STRAYS) : extentOf(along(centres));
  // What is far from the bulk stays on the edge, or it would shrink the bulk to a spot.
  const reach = (last - first) / 3 || Infinity;
  const near = [...along(centres), ...extentOf(along(members.length ? members : centres), STRAYS / 5)];
  const [low, high] = extentOf([first, last, ...near.filter((at) => at >= first - reach && at <= last + reach)]);
  const span = high - low || Math.max(Math.abs(high) * 1e-6, 1);
  const stillFits = current && current[0] <= low && current[1] >= high && current[1] - current[0] < span * LOOSEST_FIT;
  return stillFits ? current : [low - span * ROOM, high + span * ROOM];
}

/** The ranges `{ x, y }` that hold the bulk of the points, and the centres that are near it. */
export function frameAround(points, centres, current) {
  return { x: rangeAlong("x", current?.x, points, centres), y: rangeAlong("y", current?.y, points, centres) };
}

/** Widen one range, so that a unit is as long across as it is up. */
export function withEqualUnits(frame, width, height) {
  const perPixel = Math.max((frame.x[1] - frame.x[0]) / width, (frame.y[1] - frame.y[0]) / height);
  const widen = ([low, high], pixels) => [(low + high - perPixel * pixels) / 2, (low + high + perPixel * pixels) / 2];
  return { x: widen(frame.x, width), y: widen(frame.y, height) };
}
