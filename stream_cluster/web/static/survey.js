// The curves that help to choose k.

import { lineChart } from "./charts.js";
import { html, table } from "./dom.js";
import { quantity, score } from "./format.js";
import { panel } from "./panels.js";
import { tile } from "./tiles.js";

export function surveyCurves({ ks, sse, silhouette, elbow, recommended }) {
  const curve = (title, note, ys, format, mark) => {
    const chart = lineChart({ title, xs: ks, ys, xLabel: "clusters (k)", format, height: 280 });
    chart.mark([mark]);
    return panel({ title, note }, chart.element);
  };
  return html(
    "div",
    { class: "pair" },
    curve("Elbow", "SSE; past the bend, more clusters gain little", sse, quantity, {
      x: elbow,
      label: `elbow: ${elbow}`,
    }),
    curve("Silhouette", "Higher is better", silhouette, score, {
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
    surveyCurves(survey),
    panel(
      { title: "Every k", span: "full" },
      html("div", { class: "scrolling" }, table(["k", "SSE", "Silhouette"], rows)),
    ),
  ];
}
