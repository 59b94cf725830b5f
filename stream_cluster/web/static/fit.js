// The report of a fit.

import { lineChart } from "./charts.js";
import { dendrogramOf } from "./dendrogram.js";
import { html } from "./dom.js";
import { count, duration, plural, quantity, resolved, score, whole } from "./format.js";
import { ClusterMap, describePlane } from "./map.js";
import { panel } from "./panels.js";
import { playback } from "./playback.js";
import { profileOf } from "./profiles.js";
import { Roster } from "./roster.js";
import { surveyCurves } from "./survey.js";
import { tile } from "./tiles.js";

const PROFILES_AT_ONCE = 24;

function fitTiles({ facts, steps, iterations, converged }) {
  const tiles = [
    { label: "Clusters", value: whole(facts.clusters), note: "in the model" },
    { label: "Rows", value: count(facts.rows), note: "fitted on" },
    { label: "Features", value: whole(facts.dimensions), note: "in each row" },
    { label: "SSE", value: quantity(facts.sse), note: "lower is tighter" },
    { label: "Silhouette", value: score(facts.silhouette), note: "from −1 to 1" },
    { label: "Iterations", value: whole(steps.length || iterations), note: converged ? "converged" : "did not converge" },
  ];
  return html("dl", { class: "tiles" }, tiles.map(tile));
}

function stepCurves(steps) {
  const xs = steps.map((_, index) => index + 1);
  return [
    { title: "SSE", note: "After each iteration", key: "sse", format: resolved, fromZero: false },
    { title: "Centre movement", note: "The farthest move, after scaling", key: "movement", format: quantity },
    { title: "Time", note: "For each iteration", key: "seconds", format: duration },
  ].map((curve) => {
    const chart = lineChart({
      ...curve,
      xs,
      ys: steps.map((step) => step[curve.key]),
      xLabel: "iteration",
      height: 200,
    });
    return { chart, element: panel(curve, chart.element) };
  });
}

/** The map, the list beside it and, for a fit that took several steps, the playback and its curves. */
function explorer({ plane, points, clusters, steps, frames }) {
  const [mapElement, rosterElement] = [html("div", { class: "map" }), html("div", { id: "clusters" })];
  const choose = (id) => {
    map.select(id);
    roster.select(id);
  };
  const map = new ClusterMap(mapElement, { onSelect: choose, glideMs: 110 });
  const roster = new Roster(rosterElement, { onSelect: choose });
  roster.update(clusters);
  const curves = steps.length > 1 ? stepCurves(steps) : [];

  function showFrame(index) {
    const frame = frames[index];
    const owners = (frame ?? points).clusters;
    map.update({
      plane,
      points: points.places.map(([x, y], key) => ({ key, x, y, cluster: owners[key], outlier: points.outliers[key] })),
      centres: frame?.places.map(([x, y], at) => ({ id: frame.ids[at], x, y })) ?? clusters,
      keepsTrails: index > 0 && Boolean(frame),
    });
    for (const { chart } of curves) chart.mark(frame ? [{ x: frame.iteration, label: `${frame.iteration}` }] : []);
  }

  const labels = [...frames.map(({ iteration }) => `Iteration ${iteration} of ${steps.length}`), "Finished model"];
  showFrame(frames.length);
  const note = `${plural(points.places.length, "row")}. ${describePlane(plane)}`;
  return [
    panel({ title: "Map", note, span: "wide" }, mapElement, steps.length > 1 && playback(labels, showFrame)),
    panel({ title: "Clusters", note: "With their shares" }, rosterElement),
    curves.map((curve) => curve.element),
  ];
}

function profileGrid(clusters) {
  const unshown = clusters.toSorted((one, other) => other.share - one.share);
  const grid = html("div", { class: "profiles" });
  const more = html("button", { type: "button", class: "button", onclick: () => addProfiles(4 * PROFILES_AT_ONCE) });
  function addProfiles(number) {
    grid.append(...unshown.splice(0, number).map(profileOf));
    more.textContent = `Show more (${whole(unshown.length)} left)`;
    more.hidden = !unshown.length;
  }
  addProfiles(PROFILES_AT_ONCE);
  return panel({ title: "Profiles", note: "The features that set each cluster apart", span: "full" }, grid, more);
}

export function fitReport(fit, survey) {
  const tree = fit.dendrogram;
  const treeNote = tree && `The last ${plural(tree.merges.length, "merge")}, by ${tree.linkage} linkage`;
  return [
    fit.warnings.map((warning) => html("p", { class: "notice" }, warning)),
    fitTiles(fit),
    explorer(fit),
    tree && panel({ title: "Dendrogram", note: treeNote, span: "full" }, dendrogramOf(tree)),
    survey && surveyCurves(survey),
    profileGrid(fit.clusters),
  ];
}
