// A headline figure.

import { html } from "./dom.js";

/** A unit after the number in `value`, such as " ms" or "%", is set smaller. */
export function tile({ label, value, note, chart, tone }) {
  const [, number, unit] = value.match(/^(.*?)(%|\/s| [A-Za-z]+|)$/);
  return html(
    "div",
    { class: "tile", "data-tone": tone },
    html("dt", {}, label),
    html("dd", { class: "value" }, number, html("small", {}, unit)),
    html("dd", { class: "note" }, note),
    chart && html("dd", {}, chart),
  );
}
