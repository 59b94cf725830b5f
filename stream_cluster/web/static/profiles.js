// One cluster, in words and bars.

import { colourOf, inkOn } from "./colours.js";
import { html } from "./dom.js";
import { percent, resolved, score } from "./format.js";

const NOTABLE_DEVIATIONS = 0.4;
const FULL_BAR_DEVIATIONS = 2.5;

export function nameOf({ id, name }) {
  return name || (id < 0 ? "Noise" : `Cluster ${id}`);
}

export function badge(id) {
  return html("span", { class: "badge", "--colour": colourOf(id), "--on-colour": inkOn(id) }, id < 0 ? "·" : id);
}

/** Such as ["high income", "low age"]. */
export function gistOf({ traits }) {
  const notable = traits.filter((trait) => Math.abs(trait.deviations) >= NOTABLE_DEVIATIONS).slice(0, 2);
  const words = notable.map((trait) => `${trait.deviations > 0 ? "high" : "low"} ${trait.feature}`);
  return words.length ? words : ["near the average"];
}

function traitRow({ feature, value, deviations, spread }, fullBar) {
  const size = Math.abs(deviations) / fullBar / 2;
  const unit = Math.min(1, 10 ** Math.floor(Math.log10(spread / 50)));
  const rounded = unit > 0 ? Math.round(value / unit) * unit + 0 : value;
  const bar = { "--start": deviations < 0 ? 0.5 - size : 0.5, "--size": size };
  const meaning = `${score(Math.abs(deviations))} standard deviations ${deviations < 0 ? "below" : "above"} the mean`;
  return html(
    "li",
    {},
    html("span", { class: "clipped", title: feature }, feature),
    html("span", { class: "diverging", role: "img", "aria-label": meaning, title: meaning, ...bar }),
    html("span", { class: "number" }, resolved(rounded, spread / 10)),
  );
}

export function profileOf(cluster) {
  const fullBar = Math.max(FULL_BAR_DEVIATIONS, ...cluster.traits.map((trait) => Math.abs(trait.deviations)));
  const examples = cluster.examples.map((id) => html("li", { class: "clipped", title: id }, id));
  return html(
    "article",
    { class: "profile", "--colour": colourOf(cluster.id) },
    html(
      "header",
      {},
      badge(cluster.id),
      html("h3", { class: "clipped", title: nameOf(cluster) }, nameOf(cluster)),
      html("span", { class: "number" }, percent(cluster.share)),
    ),
    html("h4", {}, "Centre, against the overall mean"),
    html(
      "ul",
      { class: "traits" },
      cluster.traits.map((trait) => traitRow(trait, fullBar)),
    ),
    examples.length > 0 && [html("h4", {}, "Most typical"), html("ul", { class: "examples" }, examples)],
  );
}
