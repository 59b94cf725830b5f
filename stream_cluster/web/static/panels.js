// A titled section of a report.

import { html } from "./dom.js";

/** `span` is "wide" for two thirds of the page, "full" for all of it, or "" for a third. */
export function panel({ title, note, span = "" }, ...content) {
  const header = html("header", {}, html("h2", {}, title), note && html("p", {}, note));
  return html("section", { class: `panel ${span}`, "aria-label": title }, header, content);
}
