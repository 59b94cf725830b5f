// Paints the map's layers on a canvas. `view` holds the plot's box, its scales and the theme's colours.

import { colourOf, inkOn } from "./colours.js";
import { resolved } from "./format.js";
import { clamp, ticksOf } from "./scales.js";

const MOST_NUMBERED = 40;
const MOST_NAMED = 16;
const DIMMED = 0.14;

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
  const xTicks = ticksOf(view.frame.x, (right - left) / 100);
  for (const value of xTicks.values) {
    const x = Math.round(view.x(value)) + 0.5;
    context.moveTo(x, top);
    context.lineTo(x, bottom);
    if (across.measured) context.fillText(resolved(value, xTicks.step), x, bottom + 12);
  }
  context.textAlign = "right";
  const yTicks = ticksOf(view.frame.y, (bottom - top) / (view.equalUnits ? 100 : 80));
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

function paintCentre(context, view, centre, { numbered, named }) {
  const [x, y] = pixelOf(view, centre.shown);
  const radius = numbered ? Math.max(11, 3.4 * String(centre.id).length + 3) : view.crowded ? 1.5 : 3.5;
  context.globalAlpha = Math.max(emphasisOf(view, centre.id), 0.3);
  Object.assign(context, { fillStyle: colourOf(centre.id), lineWidth: numbered ? 2.5 : 1 });
  context.strokeStyle = numbered ? view.theme.ground : view.theme.ink;
  circle(context, [x, y], radius);
  context.fill();
  if (numbered || !view.crowded) context.stroke();
  if (!numbered) return;
  Object.assign(context, { strokeStyle: view.theme.ink, lineWidth: 1 });
  circle(context, [x, y], radius + 1.5);
  context.stroke();
  Object.assign(context, { fillStyle: inkOn(centre.id), font: `600 11px ${view.theme.font}`, textAlign: "center" });
  context.fillText(centre.id, x, y + 0.5);
  if (!named || !centre.name) return;
  Object.assign(context, { fillStyle: view.theme.ink, font: `600 12px ${view.theme.font}` });
  const name = shortened(centre.name, 24);
  const half = context.measureText(name).width / 2;
  haloedText(context, view, name, clamp(x, view.left + half, view.right - half), y - radius - 12);
}

export function paintCentres(context, view, centres) {
  const isRoomy = view.right - view.left > 480;
  const numbered = centres.length <= (isRoomy ? MOST_NUMBERED : MOST_NAMED);
  const named = isRoomy && centres.length <= MOST_NAMED;
  if (!view.crowded) centres.forEach((centre) => paintTrail(context, view, centre));
  centres.forEach((centre) => paintCentre(context, view, centre, { numbered, named }));
  const selected = centres.find((centre) => centre.id === view.selected);
  if (selected) paintCentre(context, view, selected, { numbered: true, named: true });
}
