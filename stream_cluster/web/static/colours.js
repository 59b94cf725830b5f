// A cluster's colour follows from its id alone, so it is the same on every worker and in every report.

// Lightness, chroma and hue. Each reads on both a light and a dark ground, and neighbours differ in lightness too.
const FIRST_COLOURS = [
  [0.62, 0.17, 258],
  [0.74, 0.16, 58],
  [0.68, 0.13, 172],
  [0.64, 0.19, 8],
  [0.61, 0.18, 303],
  [0.81, 0.15, 96],
  [0.75, 0.12, 222],
  [0.62, 0.15, 140],
  [0.77, 0.13, 340],
  [0.56, 0.11, 48],
  [0.54, 0.09, 205],
  [0.8, 0.16, 130],
];
const GOLDEN_ANGLE = 137.508;
const LIGHTNESS_CYCLE = [0.72, 0.58, 0.79, 0.65, 0.54];
const NOISE = [0.62, 0.01, 260];

function coordinatesOf(id) {
  if (id < 0) return NOISE;
  return FIRST_COLOURS[id] ?? [LIGHTNESS_CYCLE[id % LIGHTNESS_CYCLE.length], 0.13, (id * GOLDEN_ANGLE) % 360];
}

export function colourOf(id) {
  return `oklch(${coordinatesOf(id).join(" ")})`;
}

/** A colour for text that sits on `colourOf(id)`. */
export function inkOn(id) {
  const [lightness, , hue] = coordinatesOf(id);
  return lightness > 0.66 ? `oklch(0.22 0.04 ${hue})` : "white";
}
