// One cluster, in words and bars.

import { colourOf, inkOn } from "../common/colours.js";
import { breakable, html } from "../common/dom.js";
import { day, moment, percent, resolved, score } from "../common/format.js";

const FULL_BAR_DEVIATIONS = 2.5;
const DATE_LEVELS = { low: "early", high: "late" };

export function nameOf({ id, name }) {
  return name || (id < 0 ? "Noise" : `Cluster ${id}`);
}

export function badge(id) {
  return html("span", { class: "badge", "--colour": colourOf(id), "--on-colour": inkOn(id) }, id < 0 ? "·" : id);
}

export function shareOf({ share, dormant_since }) {
  return dormant_since ? "dormant" : percent(share);
}

/** A feature's mean, with enough digits to tell it from one that is `gap` away. */
export function meanText(kind, value, gap) {
  if (kind === "category") return percent(value);
  return kind === "date" ? day(value) : resolved(value, gap / 3);
}

/** What a cluster is, as up to three `{ words, figure }`, the most telling first. */
export function gistOf({ id, traits, examples, keywords }) {
  if (id < 0) return [{ words: "rows that are in no cluster" }];
  if (keywords.length && !traits?.length) return [{ words: keywords.slice(0, 3).join(", ") }];
  if (!traits) return examples.slice(0, 2).map((words) => ({ words }));
  if (!traits.length) return [{ words: "near the average" }];
  return traits.slice(0, 3).map(({ level, feature, kind, value, overall }) => ({
    words: kind === "category" && level === "high" ? feature : `${(kind === "date" && DATE_LEVELS[level]) || level} ${feature}`,
    figure: meanText(kind, value, value - overall),
  }));
}

/** Give each cluster a `headline`: the first words of its gist that no more marked cluster has taken, or else a figure too. */
export function addHeadlines(clusters) {
  const strength = ({ traits }) => Math.abs(traits?.[0]?.z ?? 0);
  const taken = new Set();
  for (const cluster of clusters.toSorted((one, other) => strength(other) - strength(one))) {
    // An example that is a bare id says nothing of its cluster.
    const gist = gistOf(cluster);
    const phrases = gist.flatMap(({ words }) => (cluster.traits || words.includes(" ") ? words : []));
    cluster.headline = phrases.find((words) => !taken.has(words)) ?? (gist[0]?.figure ? `${gist[0].words} ${gist[0].figure}` : phrases[0]);
    taken.add(cluster.headline);
  }
}

export function meaningOf(z) {
  return `${score(Math.abs(z))} standard deviations ${z < 0 ? "below" : "above"} the mean, after scaling`;
}

function traitRow({ feature, kind, value, overall, z }, fullBar) {
  const size = Math.abs(z) / fullBar / 2;
  const bar = { "--start": z < 0 ? 0.5 - size : 0.5, "--size": size };
  return html(
    "li",
    {},
    html("span", {}, breakable(feature)),
    html("span", { class: "diverging", role: "img", "aria-label": meaningOf(z), title: meaningOf(z), ...bar }),
    html("span", { class: "number" }, meanText(kind, value, value - overall)),
    html("small", { class: "number" }, meanText(kind, overall, value - overall)),
  );
}

function traitsOf(traits, hasMeans) {
  if (!traits.length) return html("h4", {}, "Near the overall mean in every feature");
  const fullBar = Math.max(FULL_BAR_DEVIATIONS, ...traits.map(({ z }) => Math.abs(z)));
  const heads = [hasMeans ? "mean" : "centre", "overall"].map((text) => html("small", { class: "number" }, text));
  return html(
    "ul",
    { class: "traits" },
    html("li", {}, html("small", {}, "What sets it apart"), html("span"), heads),
    traits.map((trait) => traitRow(trait, fullBar)),
  );
}

export function profileOf(cluster, hasMeans) {
  const { id, traits, dormant_since } = cluster;
  const examples = (cluster.texts.length ? cluster.texts : cluster.examples).map((example) => html("li", {}, example));
  const dormancy = dormant_since && `No events since ${moment(dormant_since)}. It keeps its id in case they return.`;
  return html(
    "article",
    { class: "profile", "--colour": colourOf(id) },
    html("header", {}, badge(id), html("h3", {}, nameOf(cluster)), html("span", { class: "number" }, shareOf(cluster))),
    dormancy ? html("h4", {}, dormancy) : null,
    id < 0 && html("h4", {}, "Rows with too few neighbours to be in a cluster. Their label is −1."),
    cluster.keywords.length > 0 && [html("h4", {}, "Keywords"), html("p", {}, cluster.keywords.join(", "))],
    traits && traitsOf(traits, hasMeans),
    examples.length > 0 && [html("h4", {}, "Most typical"), html("ul", { class: "examples" }, examples)],
  );
}
