// Which part of the plane the map shows. It holds still for as long as it frames the data well.

import { extentOf } from "./scales.js";

const ROOM = 0.12;
const LOOSEST_FIT = 1.6;

function rangeAlong(axis, current, points, centres) {
  const members = points.filter((point) => !point.outlier);
  const ends = members.length
    ? extentOf(
        members.map((point) => point[axis]),
        0.002,
      )
    : [];
  const [low, high] = extentOf([...ends, ...centres.map((centre) => centre[axis])]);
  const span = high - low || Math.max(Math.abs(high) * 1e-6, 1);
  const stillFits = current && current[0] <= low && current[1] >= high && current[1] - current[0] < span * LOOSEST_FIT;
  return stillFits ? current : [low - span * ROOM, high + span * ROOM];
}

/** The ranges `{ x, y }` that hold the centres and nearly all points that are not outliers. */
export function frameAround(points, centres, current) {
  return { x: rangeAlong("x", current?.x, points, centres), y: rangeAlong("y", current?.y, points, centres) };
}

/** Widen one range, so that a unit is as long across as it is up. */
export function withEqualUnits(frame, width, height) {
  const perPixel = Math.max((frame.x[1] - frame.x[0]) / width, (frame.y[1] - frame.y[0]) / height);
  const widen = ([low, high], pixels) => [(low + high - perPixel * pixels) / 2, (low + high + perPixel * pixels) / 2];
  return { x: widen(frame.x, width), y: widen(frame.y, height) };
}
