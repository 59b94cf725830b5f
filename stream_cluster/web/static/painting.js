// Paints the map's layers on a canvas. `view` holds the plot's box, its scales and the theme's colours.

import { colourOf } from "./colours.js";
import { resolved } from "./format.js";
import { clamp, ticksOf } from "./scales.js";

const MOST_NUMBERED = 40;
const MOST_NAMED = 16;
const DIMMED = 0.14;
const TIGHT = 13; // The mean distance of a cluster's points from its centre, in pixels.
const LIFT = 30;

/** Where something is drawn. What lies outside the frame sits on its edge. */
export function pixelOf(view, { x, y }) {
  return [clamp(view.x(x), view.left + 4, view.right - 4), clamp(view.y(y), view.top + 4, view.bottom - 4)];
}

const emphasisOf = (view, cluster) => (view.selected === null || view.selected === cluster ? 1 : DIMMED);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function circle(context, [x, y], radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}

function haloedText(context, view, text, x, y) {
  Object.assign(context, { strokeStyle: view.theme.ground, lineWidth: 4, lineJoin: "round" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

export function paintAxes(context, view, [across, up]) {
  const { left, right, top, bottom, theme } = view;
  Object.assign(context, { globalAlpha: 1, lineWidth: 1, strokeStyle: theme.grid, fillStyle: theme.faint });
  Object.assign(context, { font: `11px ${theme.font}`, textBaseline: "middle", textAlign: "center" });
  context.beginPath();
  const xTicks = ticksOf(view.frame.x, (right - left) / 80);
  for (const value of xTicks.values) {
    const x = Math.round(view.x(value)) + 0.5;
    context.moveTo(x, top);
    context.lineTo(x, bottom);
    if (across.measured) context.fillText(resolved(value, xTicks.step), x, bottom + 12);
  }
  context.textAlign = "right";
  const yTicks = ticksOf(view.frame.y, (bottom - top) / 80);
  for (const value of up ? yTicks.values : []) {
    const y = Math.round(view.y(value)) + 0.5;
    context.moveTo(left, y);
    context.lineTo(right, y);
    if (up.measured) context.fillText(resolved(value, yTicks.step), left - 7, y, left - 9);
  }
  context.stroke();
  Object.assign(context, { font: `500 11.5px ${theme.font}`, fillStyle: theme.muted });
  haloedText(context, view, `${shortened(across.label, 40)} →`, right - 6, bottom - 12);
  context.textAlign = "left";
  if (up) haloedText(context, view, `↑ ${shortened(up.label, 40)}`, left + 6, top + 12);
}

/** `opacityOf(point, index)` lets the caller fade points in and out. */
export function paintPoints(context, view, points, opacityOf) {
  const radius = clamp(Math.sqrt(((view.right - view.left) * (view.bottom - view.top)) / points.length) / 6, 1.6, 3.6);
  const colours = new Map();
  context.lineWidth = 1.3;
  points.forEach((point, index) => {
    const opacity = opacityOf(point, index) * emphasisOf(view, point.cluster);
    if (opacity <= 0) return;
    if (!colours.has(point.cluster)) colours.set(point.cluster, colourOf(point.cluster));
    context.globalAlpha = opacity;
    circle(context, pixelOf(view, point.shown), point.outlier ? radius + 0.8 : radius);
    if (point.outlier) {
      context.strokeStyle = colours.get(point.cluster);
      context.stroke();
    } else {
      context.fillStyle = colours.get(point.cluster);
      context.fill();
    }
  });
}

function paintTrail(context, view, centre) {
  const stops = [...centre.trail, centre.shown].map((position) => pixelOf(view, position));
  Object.assign(context, { strokeStyle: view.theme.ink, lineWidth: 1.25, lineCap: "round" });
  stops.slice(1).forEach((stop, index) => {
    context.globalAlpha = ((0.55 * (index + 1)) / stops.length) * emphasisOf(view, centre.id);
    context.beginPath();
    context.moveTo(...stops[index]);
    context.lineTo(...stop);
    context.stroke();
  });
}

/** How far to raise each centre's marker, where the cluster is so tight that the marker would hide its points. */
function liftsOf(view, points, centres) {
  const tallies = new Map(
    centres.map((centre) => [centre.id, { at: pixelOf(view, centre.shown), sum: 0, members: 0 }]),
  );
  for (const point of points) {
    const tally = tallies.get(point.cluster);
    if (!tally || point.outlier) continue;
    const [x, y] = pixelOf(view, point.shown);
    tally.sum += Math.hypot(x - tally.at[0], y - tally.at[1]);
    tally.members += 1;
  }
  const liftOf = ({ sum, members }) => (members ? LIFT * clamp((TIGHT - sum / members) / 3, 0, 1) : 0);
  return new Map([...tallies].map(([id, tally]) => [id, liftOf(tally)]));
}

function paintCentre(context, view, centre, { numbered, named, lift }) {
  const [x, place] = pixelOf(view, centre.shown);
  const y = numbered ? place - lift * (place - view.top < 2 * LIFT ? -1 : 1) : place;
  const radius = numbered ? Math.max(11, 3.4 * String(centre.id).length + 3) : view.crowded ? 1.5 : 3.5;
  context.globalAlpha = Math.max(emphasisOf(view, centre.id), numbered ? 0.5 : DIMMED);
  if (!numbered) {
    Object.assign(context, { fillStyle: colourOf(centre.id), strokeStyle: view.theme.ink, lineWidth: 1 });
    circle(context, [x, y], radius);
    context.fill();
    if (!view.crowded) context.stroke();
    return;
  }
  Object.assign(context, { strokeStyle: view.theme.muted, lineWidth: 1 });
  context.beginPath();
  context.moveTo(x, place);
  context.lineTo(x, y);
  context.stroke();
  // A disc of the ground's colour stands out from the thick of its own points.
  Object.assign(context, { fillStyle: view.theme.ground, strokeStyle: colourOf(centre.id), lineWidth: 2.5 });
  circle(context, [x, y], radius + 2.5);
  context.fill();
  circle(context, [x, y], radius - 0.5);
  context.stroke();
  Object.assign(context, { fillStyle: view.theme.ink, font: `650 11px ${view.theme.font}`, textAlign: "center" });
  context.fillText(centre.id, x, y + 0.5);
  if (!named || !centre.name) return;
  Object.assign(context, { fillStyle: view.theme.ink, font: `600 12px ${view.theme.font}` });
  const name = shortened(centre.name, 24);
  const half = context.measureText(name).width / 2;
  haloedText(
    context,
    view,
    name,
    clamp(x, view.left + half, view.right - half),
    Math.max(y - radius - 12, view.top + 8),
  );
}

export function paintCentres(context, view, centres, points) {
  const lifts = liftsOf(view, points, centres);
  const isRoomy = view.right - view.left > 480;
  const numbered = centres.length <= (isRoomy ? MOST_NUMBERED : MOST_NAMED);
  const named = isRoomy && centres.length <= MOST_NAMED;
  if (!view.crowded) centres.forEach((centre) => paintTrail(context, view, centre));
  centres.forEach((centre) => paintCentre(context, view, centre, { numbered, named, lift: lifts.get(centre.id) }));
  const selected = centres.find((centre) => centre.id === view.selected);
  if (selected) paintCentre(context, view, selected, { numbered: true, named: true, lift: lifts.get(selected.id) });
}
