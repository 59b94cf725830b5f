// A titled section of a page.

import { html } from "./dom.js";

/** `span` is "wide" for two thirds of the page, "full" for all of it, or "" for a third. */
export function panel({ title, note, aside, span = "" }, ...content) {
  const header = html("header", {}, html("h2", {}, title), note && html("p", {}, note), aside);
  return html("section", { class: `panel ${span}`, "aria-label": title }, header, content);
}
