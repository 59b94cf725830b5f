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
// Later ids take irrational steps in hue and in lightness, so that ids which are close never look alike.
const HUE_STEP = 137.508;
const LIGHTNESS_STEP = 0.754878;
const NOISE = [0.62, 0.01, 260];

function coordinatesOf(id) {
  if (id < 0) return NOISE;
  return FIRST_COLOURS[id] ?? [0.54 + 0.27 * ((id * LIGHTNESS_STEP) % 1), 0.13, (id * HUE_STEP) % 360];
}

export function colourOf(id) {
  return `oklch(${coordinatesOf(id).join(" ")})`;
}

/** A colour for text that sits on `colourOf(id)`. */
export function inkOn(id) {
  const [lightness, , hue] = coordinatesOf(id);
  return lightness > 0.645 ? `oklch(0.22 0.04 ${hue})` : "white";
}
