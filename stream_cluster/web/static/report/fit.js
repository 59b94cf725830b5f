// The report of a fit.

import { Explorer, withNoise } from "../clusters/explorer.js";
import { profileOf } from "../clusters/profiles.js";
import { lineChart } from "../common/charts.js";
import { html, notice } from "../common/dom.js";
import { count, duration, percent, plural, quantity, resolved, score, whole } from "../common/format.js";
import { panel } from "../common/panels.js";
import { tile } from "../common/tiles.js";
import { dendrogramOf } from "./dendrogram.js";
import { playback } from "./playback.js";
import { surveyCurves, verdictOf } from "./survey.js";

const PROFILES_AT_ONCE = 300;
const MUCH_NOISE = 0.2;

function fitTiles({ facts, scene: { noise }, steps, iterations, converged }, file) {
  const tiles = [
    { label: "Clusters", value: whole(facts.clusters), note: "in the model" },
    {
      label: "Rows",
      value: count(facts.rows),
      note: file?.rows > facts.rows ? `fitted on, of ${whole(file.rows)}` : "fitted on",
      tone: file?.rejected > 0 && "warning",
    },
    { label: "Features", value: whole(facts.dimensions), note: "in each row" },
    { label: "SSE", value: quantity(facts.sse), note: "lower is tighter" },
    { label: "Silhouette", value: score(facts.silhouette), note: "from −1 to 1" },
    noise === null
      ? { label: "Iterations", value: whole(steps.length || iterations), note: converged ? "converged" : "did not converge" }
      : { label: "Noise", value: percent(noise), note: "of rows are in no cluster", tone: noise > MUCH_NOISE && "warning" },
  ];
  return html("dl", { class: "tiles" }, tiles.map(tile));
}

function stepCurves(steps) {
  const xs = steps.map((_, index) => index + 1);
  return [
    { title: "SSE", note: "After each iteration", key: "sse", format: resolved, fromZero: false },
    { title: "Centre movement", note: "The farthest move on the map's playback, after scaling", key: "movement", format: quantity },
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

/** The clusters' panels and, for a fit that took several steps, the playback and its curves. */
function explore({ scene, points, steps, frames }) {
  const { plane, clusters } = scene;
  const explorer = new Explorer({ title: `Map of ${plural(points.places.length, "row")}`, glideMs: 110, showsAllTables: true });
  const { map, panels } = explorer;
  explorer.update(scene);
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
  if (steps.length > 1) panels.map.append(playback(labels, showFrame));
  panels.means.classList.replace("wide", "full");
  return { panels, curves: curves.map((curve) => curve.element) };
}

function profileGrid(scene) {
  const unshown = withNoise(scene).toSorted((one, other) => other.share - one.share);
  const grid = html("div", { class: "profiles" });
  const more = html("button", { type: "button", class: "button", onclick: () => addProfiles(PROFILES_AT_ONCE) });
  function addProfiles(number) {
    grid.append(...unshown.splice(0, number).map((cluster) => profileOf(cluster, scene.has_means)));
    more.textContent = `Show more (${whole(unshown.length)} left)`;
    more.hidden = !unshown.length;
  }
  addProfiles(PROFILES_AT_ONCE);
  addEventListener("beforeprint", () => addProfiles(Infinity));
  return panel({ title: "Profiles", note: "The largest cluster first", span: "full" }, grid, more);
}

const sharedNote = ({ field, count }) =>
  `This is the shared model, of all rows. The rows of ${plural(count, "group")} by ${field} are labelled by models of their own: to see one, fit a file of its rows.`;

export function fitReport(fit, survey, file) {
  const tree = fit.dendrogram;
  const treeNote = tree && `The last ${plural(tree.merges.length, "merge")}, by ${tree.linkage} linkage`;
  const { panels, curves } = explore(fit);
  return [
    fit.facts.warnings.map((warning) => notice("warning", warning)),
    fit.groups && notice("calm", sharedNote(fit.groups)),
    fitTiles(fit, file),
    [panels.map, panels.clusters, panels.means],
    profileGrid(fit.scene),
    tree && panel({ title: "Dendrogram", note: treeNote, span: "full" }, dendrogramOf(tree)),
    survey && [verdictOf(survey, fit.facts.clusters), surveyCurves(survey)],
    curves,
  ];
}
