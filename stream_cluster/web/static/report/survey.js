// The curves that help to choose k.

import { lineChart } from "../common/charts.js";
import { html, notice, table } from "../common/dom.js";
import { quantity, score } from "../common/format.js";
import { panel } from "../common/panels.js";
import { tile } from "../common/tiles.js";

/** The recommended k, why, and how firmly. `fitted` is the k of the report's own model, if it has one. */
export function verdictOf({ ks, recommended, reason, firmness, warnings, algorithm }, fitted) {
  const lines = [
    `Of ${ks[0]} to ${ks.at(-1)}, k = ${recommended} is recommended. The evidence is ${firmness}.`,
    reason,
    fitted && fitted !== recommended && `This model has ${fitted}.`,
    !algorithm.endsWith("kmeans") && `The curves are those of k-means on the same rows, not of ${algorithm}.`,
  ];
  return panel(
    { title: "How many clusters", span: "full" },
    html("p", {}, lines.filter(Boolean).join(" ")),
    warnings.map((warning) => notice("warning", warning)),
  );
}

export function surveyCurves({ ks, sse, silhouette, elbow, recommended }) {
  const curve = (title, note, ys, format, mark) => {
    const chart = lineChart({ title, xs: ks, ys, xLabel: "clusters (k)", format, height: 280, isLog: ks.at(-1) > 20 * ks[0] });
    chart.mark([mark]);
    return panel({ title, note }, chart.element);
  };
  const bend = elbow === ks[0] ? "its steep part ends where this range begins" : "past the bend, more clusters gain little";
  return html(
    "div",
    { class: "pair" },
    curve("Elbow", `SSE of k-means; ${bend}`, sse, quantity, {
      x: elbow,
      label: `elbow: ${elbow}`,
    }),
    curve("Silhouette", "Of k-means; higher is better", silhouette, score, {
      x: recommended,
      label: `recommended: ${recommended}`,
    }),
  );
}

export function surveyReport(survey) {
  const { ks, sse, silhouette, elbow, recommended } = survey;
  const tiles = [
    { label: "Recommended k", value: `${recommended}`, note: `of ${ks[0]} to ${ks.at(-1)}` },
    { label: "Silhouette", value: score(silhouette[ks.indexOf(recommended)]), note: `at k = ${recommended}` },
    { label: "Elbow", value: `${elbow}`, note: "where SSE bends" },
  ];
  const rows = ks.map((k, index) => [
    [
      k,
      k === recommended && html("span", { class: "tag chosen" }, "recommended"),
      k === elbow && html("span", { class: "tag" }, "elbow"),
    ],
    quantity(sse[index]),
    [html("span", { class: "bar", "--size": Math.max(silhouette[index], 0) }), score(silhouette[index])],
  ]);
  return [
    html("dl", { class: "tiles three" }, tiles.map(tile)),
    verdictOf(survey),
    surveyCurves(survey),
    panel(
      { title: "Every k", span: "full" },
      html("div", { class: "ks" }, table(["k", "SSE", "Silhouette"], rows)),
    ),
  ];
}
