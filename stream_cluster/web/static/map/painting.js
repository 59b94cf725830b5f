// Paints the map's layers on a canvas. `view` holds the plot's box, its scales and the theme's colours.

import { colourOf } from "../common/colours.js";
import { resolved } from "../common/format.js";
import { clamp, ticksOf } from "../common/scales.js";

const DIMMED = 0.14;
const MOST_OUTLINED = 600;

/** Where something is drawn. What lies outside the frame sits on its edge. */
export function pixelOf(view, { x, y }) {
  return [clamp(view.x(x), view.left + 4, view.right - 4), clamp(view.y(y), view.top + 4, view.bottom - 4)];
}

export function isInView({ frame }, { x, y }) {
  return x >= frame.x[0] && x <= frame.x[1] && y >= frame.y[0] && y <= frame.y[1];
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

export function paintAxes(context, view, { kind, axes: [across, up] }) {
  if (!across) return;
  const { left, right, top, bottom, theme } = view;
  Object.assign(context, { globalAlpha: 1, lineWidth: 1, strokeStyle: theme.grid, fillStyle: theme.faint });
  Object.assign(context, { font: `11px ${theme.font}`, textBaseline: "middle", textAlign: "center" });
  context.beginPath();
  const xTicks = ticksOf(view.frame.x, (right - left) / 80);
  for (const value of xTicks.values) {
    const x = Math.round(view.x(value)) + 0.5;
    context.moveTo(x, top);
    context.lineTo(x, bottom);
    if (kind === "axes") context.fillText(resolved(value, xTicks.step), x, bottom + 12);
  }
  context.textAlign = "right";
  const yTicks = ticksOf(view.frame.y, (bottom - top) / 80);
  for (const value of up ? yTicks.values : []) {
    const y = Math.round(view.y(value)) + 0.5;
    context.moveTo(left, y);
    context.lineTo(right, y);
    if (kind === "axes") context.fillText(resolved(value, yTicks.step), left - 7, y, left - 9);
  }
  context.stroke();
  Object.assign(context, { font: `500 11.5px ${theme.font}`, fillStyle: theme.muted });
  haloedText(context, view, `${shortened(across, 40)} →`, right - 6, bottom - 12);
  context.textAlign = "left";
  if (up) haloedText(context, view, `↑ ${shortened(up, 40)}`, left + 6, top + 12);
}

/** `opacityOf(point, index)` lets the caller fade points in and out. */
export function paintPoints(context, view, points, opacityOf) {
  const radius = clamp(Math.sqrt(((view.right - view.left) * (view.bottom - view.top)) / points.length) / 6, 1.6, 3.6);
  const colours = new Map();
  context.lineWidth = 1.3;
  points.forEach((point, index) => {
    const opacity = opacityOf(point, index) * emphasisOf(view, point.cluster);
    if (opacity <= 0 || (view.isZoomed && !isInView(view, point.shown))) return;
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

/** A dot on each centre, and a line from there to its marker, if it has one. */
export function paintCentres(context, view, centres, markers) {
  const isCrowded = centres.length > MOST_OUTLINED;
  const visible = centres.filter(({ shown }) => isInView(view, shown));
  if (!isCrowded) visible.forEach((centre) => paintTrail(context, view, centre));
  Object.assign(context, { globalAlpha: 1, strokeStyle: view.theme.muted, lineWidth: 1 });
  context.beginPath();
  for (const { centre, x, y } of markers) {
    context.moveTo(...pixelOf(view, centre.shown));
    context.lineTo(x, y);
  }
  context.stroke();
  for (const centre of visible) {
    Object.assign(context, { globalAlpha: emphasisOf(view, centre.id), fillStyle: colourOf(centre.id) });
    circle(context, pixelOf(view, centre.shown), isCrowded ? 1.5 : 3);
    context.fill();
    if (!isCrowded) context.stroke();
  }
}
