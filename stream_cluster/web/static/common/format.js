// Numbers and times as people read them. A missing value is a dash.

const orDash = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");
const formatter = (options) => new Intl.NumberFormat("en", options).format;
const minus = (text) => text.replace(/^-/, "−");

const threeDigits = formatter({ maximumSignificantDigits: 3 });
const compactly = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const inFull = formatter({ maximumFractionDigits: 0 });
const exactly = formatter({ maximumSignificantDigits: 14 });

export const whole = orDash(inFull);
export const count = orDash((value) => (value < 100_000 ? inFull(value) : compactly(value)));
export const score = orDash((value) => minus(value.toFixed(2)));
export const mebibytes = orDash((bytes) => `${inFull(bytes / 2 ** 20)} MiB`);
export const plural = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Any magnitude, to about three digits. */
export const quantity = orDash((value) => {
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-3 && size > 0)) return minus(Number(value.toPrecision(3)).toExponential());
  if (size >= 1e6) return minus(compactly(value));
  return minus(size >= 1000 ? inFull(value) : threeDigits(value));
});

/** A value with enough digits to tell it from one that is `step` away. */
export function resolved(value, step) {
  const digits = Math.floor(Math.log10(Math.abs(value / step))) + 1;
  return digits > 3 && digits < 16 ? minus(exactly(Number(value.toPrecision(digits)))) : quantity(value);
}

export const percent = orDash((share) => {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return `${(share * 100).toFixed(share === 0 || share >= 0.0995 ? 0 : share >= 0.00995 ? 1 : 2)}%`;
});

export const duration = orDash((seconds) => {
  if (seconds < 0.9995) return `${threeDigits(seconds * 1000)} ms`;
  if (seconds < 120) return `${threeDigits(seconds)} s`;
  if (seconds < 7200) return `${inFull(seconds / 60)} min`;
  return seconds < 172_800 ? `${inFull(seconds / 3600)} h` : `${inFull(seconds / 86_400)} days`;
});

/** A date that is given in days since 1970. */
export const day = orDash((days) => new Date(days * 86_400_000).toJSON()?.split("T")[0] ?? quantity(days));

/** The time of day, or the date and the minute if it was not today. */
export function moment(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    "en",
    isToday ? { ...time, second: "2-digit" } : { ...time, month: "short", day: "numeric" },
  );
}
