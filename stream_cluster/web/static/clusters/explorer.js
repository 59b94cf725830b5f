// The panels that show a model's clusters, on the dashboard and in a report. A cluster chosen in one is chosen in all.

import { html, show, showKeepingFocus } from "../common/dom.js";
import { plural, whole } from "../common/format.js";
import { panel } from "../common/panels.js";
import { ClusterMap, describePlane } from "../map/map.js";
import { meansTable } from "./means.js";
import { addHeadlines, profileOf } from "./profiles.js";
import { Roster } from "./roster.js";

/** A scene's clusters, after the noise if there is any. */
export function withNoise({ clusters, noise }) {
  return noise > 1e-9 ? [{ id: -1, share: noise, examples: [], keywords: [], texts: [] }, ...clusters] : clusters;
}

export class Explorer {
  #notes = { map: html("span"), clusters: html("span"), means: html("span") };
  #roster = new Roster((id) => this.#toggle(id));
  #pager = html("div", { class: "pager" });
  #means = html("div", { class: "scrolling" });
  #detail = html("div", { class: "detail" });
  #scene = null;
  #selected = null;
  #page = 0;
  #showsAllTables;
  #meansNote;

  /** `panels` has `map`, `clusters`, `means` and `profile`, for the page to put where it likes. */
  constructor({ title, meansNote = "", showsAllTables = false, ...mapOptions }) {
    const mapElement = html("div", { class: "map" });
    const legend = ["member", "outlier", "centre"].map((kind) => html("li", { class: kind }, kind));
    [this.#showsAllTables, this.#meansNote] = [showsAllTables, meansNote];
    this.map = new ClusterMap(mapElement, { ...mapOptions, onSelect: (id) => this.#toggle(id) });
    const aside = html("ul", { class: "legend", "aria-hidden": true }, legend);
    this.panels = {
      map: panel({ title, note: this.#notes.map, aside, span: "wide" }, mapElement),
      clusters: panel({ title: "Clusters", note: this.#notes.clusters, span: "list" }, this.#roster.element),
      means: panel({ title: "Clusters by features", note: this.#notes.means, span: "wide" }, this.#pager, this.#means),
      profile: panel({ title: "Profile", note: "Of the chosen cluster, or else the largest" }, this.#detail),
    };
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.#scene && this.#toggle(null));
  }

  update(scene) {
    const { plane, clusters, tables, has_means } = (this.#scene = scene);
    addHeadlines(clusters);
    const tabled = tables.flatMap(({ ids }) => ids).length;
    show(this.#notes.map, describePlane(plane));
    show(this.#notes.clusters, `${whole(clusters.length)}, with their shares`);
    show(
      this.#notes.means,
      has_means ? `Means${this.#meansNote}` : "Centres, which can differ from means (the next refit keeps those)",
      ": orange is high and blue is low.",
      tables[0]?.rows.length < plane.dimensions && ` The most telling of ${plural(plane.dimensions, "feature")}.`,
      tabled < clusters.length && ` The ${whole(tabled)} largest clusters.`,
    );
    this.panels.means.hidden = !tables.length;
    this.panels.profile.classList.toggle("full", !tables.length);
    this.#render();
  }

  #toggle(id) {
    this.#selected = id === this.#selected ? null : id;
    const page = this.#scene.tables.findIndex(({ ids }) => ids.includes(id));
    if (page >= 0) this.#page = page;
    this.#render();
    this.#roster.reveal();
  }

  #render() {
    const listed = withNoise(this.#scene);
    const clusters = new Map(listed.map((cluster) => [cluster.id, cluster]));
    if (!clusters.has(this.#selected)) this.#selected = null;
    const largest = this.#scene.clusters.reduce((one, other) => (other.share > one.share ? other : one));
    this.map.select(this.#selected);
    this.#roster.update(listed, this.#selected);
    show(this.#detail, profileOf(clusters.get(this.#selected) ?? largest, this.#scene.has_means));
    this.#renderMeans((id) => clusters.get(id));
  }

  #renderMeans(clusterOf) {
    const { tables } = this.#scene;
    if (this.#page >= tables.length) this.#page = 0;
    const turnTo = (page) => {
      this.#page = page;
      this.#renderMeans(clusterOf);
    };
    const tab = ({ ids }, page) => {
      const state = { "data-key": page, "aria-pressed": String(page === this.#page), onclick: () => turnTo(page) };
      return html("button", { type: "button", class: "button", ...state }, `${ids[0]} to ${ids.at(-1)}`);
    };
    const shown = this.#showsAllTables ? tables : tables.slice(this.#page, this.#page + 1);
    const choice = { selected: this.#selected, onSelect: (id) => this.#toggle(id) };
    showKeepingFocus(this.#pager, shown.length < tables.length && tables.map(tab));
    showKeepingFocus(
      this.#means,
      shown.map((each) => meansTable(each, clusterOf, choice)),
    );
  }
}
