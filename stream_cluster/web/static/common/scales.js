// From values to pixels.

export function linear([low, high], [start, end]) {
  return (value) => start + ((value - low) / (high - low || 1)) * (end - start);
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** About `wanted` round values from `low` to `high`, and the step between them. */
export function ticksOf([low, high], wanted, smallestStep = 0) {
  const rough = Math.max((high - low) / Math.max(wanted, 1), smallestStep) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 1.3 >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return { step, values: Array.from({ length }, (_, index) => (first + index) * step + 0) };
}

/** The least and the greatest value, after leaving out the share `trim` at each end. */
export function extentOf(values, trim = 0) {
  const sorted = Float64Array.from(values.filter(Number.isFinite)).sort();
  const cut = Math.floor(sorted.length * trim);
  return sorted.length ? [sorted[cut], sorted[sorted.length - 1 - cut]] : [0, 0];
}
