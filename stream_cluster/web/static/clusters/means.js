// A table of clusters by features: each cell is a mean, tinted by how far it is from the whole.

import { breakable, html } from "../common/dom.js";
import { extentOf } from "../common/scales.js";
import { badge, meaningOf, meanText, nameOf, shareOf } from "./profiles.js";

const FULL_TINT_DEVIATIONS = 2;
const FAINTEST_DEVIATIONS = 0.25;

export function meansTable({ ids, rows }, clusterOf, { selected, onSelect }) {
  const heading = (id) => {
    const cluster = clusterOf(id);
    const button = { type: "button", "data-key": id, "aria-pressed": String(id === selected), title: nameOf(cluster) };
    const name = cluster.name && html("span", { class: "name" }, cluster.name);
    const content = [name, badge(id), html("span", {}, shareOf(cluster))];
    return html("th", { scope: "col" }, html("button", { ...button, onclick: () => onSelect(id) }, content));
  };
  const line = ({ feature, kind, overall, values, z }) => {
    const [least, most] = extentOf([overall, ...values]);
    const text = (value) => (value === null ? "·" : meanText(kind, value, Math.max(most - least, 1e-9 * Math.abs(most)) / 3));
    const cell = (value, at) => {
      const tint = Math.abs(z[at]) < FAINTEST_DEVIATIONS ? 0 : Math.min(Math.abs(z[at]) / FULL_TINT_DEVIATIONS, 1);
      const classes = `${z[at] > 0 ? "high" : "low"} ${ids[at] === selected ? "chosen" : ""}`;
      return html("td", { class: classes, "--tint": tint, title: meaningOf(z[at]) }, text(value));
    };
    return html("tr", {}, html("th", { scope: "row" }, breakable(feature)), html("td", {}, text(overall)), values.map(cell));
  };
  const first = ["Feature", "Overall"].map((text) => html("th", { scope: "col" }, text));
  const head = html("thead", {}, html("tr", {}, first, ids.map(heading)));
  return html("table", { class: "means" }, head, html("tbody", {}, rows.map(line)));
}
