// The list of clusters, each with its share and its gist.

import { colourOf } from "../common/colours.js";
import { emptyState, html, showKeepingFocus } from "../common/dom.js";
import { whole } from "../common/format.js";
import { badge, gistOf, nameOf, shareOf } from "./profiles.js";

const PAGE = 100;
const MOST_WITHOUT_SEARCH = 12;

function isFound(cluster, wanted) {
  const id = wanted.match(/^(?:cluster\s*)?(\d+)$/)?.[1];
  if (id) return cluster.id === Number(id) || cluster.name?.toLowerCase().includes(wanted);
  const texts = [nameOf(cluster), ...gistOf(cluster).map(({ words }) => words), ...cluster.examples];
  texts.push(...cluster.keywords, ...cluster.texts);
  return texts.some((text) => text.toLowerCase().includes(wanted));
}

export class Roster {
  #search = html("input", { type: "search", placeholder: "Find a cluster", "aria-label": "Find a cluster" });
  #list = html("ul", { class: "roster" });
  element = html("div", { id: "clusters" }, this.#search, this.#list);
  #clusters = [];
  #selected = null;
  #limit = PAGE;
  #onSelect;

  constructor(onSelect) {
    this.#onSelect = onSelect;
    this.#search.addEventListener("input", () => this.#render());
  }

  update(clusters, selected) {
    [this.#clusters, this.#selected] = [clusters, selected];
    this.#search.hidden = clusters.length <= MOST_WITHOUT_SEARCH;
    this.#render();
  }

  /** Bring the chosen cluster's row into the list's view, without moving the page. */
  reveal() {
    const position = this.#clusters.findIndex(({ id }) => id === this.#selected);
    const rowOf = () => this.#list.querySelector('[aria-pressed="true"]');
    if (position < 0) return;
    if (!rowOf()) {
      this.#search.value = "";
      this.#limit = Math.max(this.#limit, position + PAGE);
      this.#render();
    }
    const [row, list] = [rowOf(), this.#list].map((element) => element.getBoundingClientRect());
    this.#list.scrollTop += Math.min(row.top - list.top, 0) || Math.max(Math.ceil(row.bottom - list.bottom), 0);
  }

  #row(cluster, largestShare) {
    const onclick = () => this.#onSelect(cluster.id);
    const gist = gistOf(cluster).map(({ words, figure }) => html("span", {}, words, figure && [" ", html("b", {}, figure)]));
    return html(
      "button",
      { type: "button", "data-key": cluster.id, "aria-pressed": String(cluster.id === this.#selected), onclick },
      badge(cluster.id),
      html("strong", {}, nameOf(cluster)),
      html("span", { class: "bar", "--colour": colourOf(cluster.id), "--size": cluster.share / largestShare }),
      html("span", { class: "number" }, shareOf(cluster)),
      html("small", { class: "gist" }, gist),
    );
  }

  #showMore() {
    const firstNew = this.#limit;
    this.#limit += 4 * PAGE;
    this.#render();
    this.#list.querySelectorAll("button")[firstNew].focus();
  }

  #render() {
    const wanted = this.#search.hidden ? "" : this.#search.value.trim().toLowerCase();
    const found = this.#clusters.filter((cluster) => !wanted || isFound(cluster, wanted));
    const largestShare = Math.max(...this.#clusters.map(({ share }) => share));
    const rest = found.length - this.#limit;
    const more = { type: "button", class: "more", "data-key": "more", onclick: () => this.#showMore() };
    const rows = [
      ...found.slice(0, this.#limit).map((cluster) => this.#row(cluster, largestShare)),
      rest > 0 && html("button", more, `Show more (${whole(rest)} left)`),
      !found.length && emptyState("No such cluster", "Try an id, or part of a name, a feature or an example."),
    ];
    showKeepingFocus(
      this.#list,
      rows.map((row) => row && html("li", {}, row)),
    );
  }
}
