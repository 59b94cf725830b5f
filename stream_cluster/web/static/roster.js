// The list of clusters, with the profile of the chosen one below it.

import { colourOf } from "./colours.js";
import { emptyState, html, show } from "./dom.js";
import { percent, whole } from "./format.js";
import { badge, gistOf, nameOf, profileOf } from "./profiles.js";

const PAGE = 60;
const MOST_WITHOUT_SEARCH = 12;

export class Roster {
  #search = html("input", {
    type: "search",
    placeholder: "Find by id or name",
    "aria-label": "Find a cluster",
    hidden: true,
  });
  #list = html("ul", { class: "roster" });
  #detail = html("div", { class: "detail" });
  #clusters = [];
  #largestShare = 1;
  #selected = null;
  #limit = PAGE;
  #onSelect;

  constructor(container, { onSelect }) {
    this.#onSelect = onSelect;
    this.#search.addEventListener("input", () => this.#render());
    show(container, this.#search, this.#list, this.#detail);
  }

  update(clusters) {
    // A short list goes by id, so that its rows do not trade places at each refit.
    const isShort = clusters.length <= MOST_WITHOUT_SEARCH;
    this.#clusters = clusters.toSorted((one, other) => (isShort ? one.id - other.id : other.share - one.share));
    this.#largestShare = Math.max(...clusters.map(({ share }) => share));
    this.#search.hidden = isShort;
    this.#render();
  }

  select(id) {
    this.#selected = id;
    this.#render();
  }

  #row(cluster) {
    const isSelected = cluster.id === this.#selected;
    const onclick = () => this.#onSelect(isSelected ? null : cluster.id);
    const gist = gistOf(cluster).map((words) => html("small", {}, words));
    const bar = { "--colour": colourOf(cluster.id), "--size": cluster.share / this.#largestShare };
    return html(
      "button",
      { type: "button", "data-key": cluster.id, "aria-pressed": String(isSelected), onclick },
      badge(cluster.id),
      html("span", { class: "gist" }, html("strong", { class: "clipped" }, nameOf(cluster)), gist),
      html("span", { class: "bar", ...bar }),
      html("span", { class: "number" }, percent(cluster.share)),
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
    const found = this.#clusters.filter(({ id, name }) => `${id} ${name ?? ""}`.toLowerCase().includes(wanted));
    const rest = found.length - this.#limit;
    const more = { type: "button", class: "more", "data-key": "more", onclick: () => this.#showMore() };
    const rows = [
      ...found.slice(0, this.#limit).map((cluster) => this.#row(cluster)),
      rest > 0 && html("button", more, `Show more (${whole(rest)} left)`),
      !found.length && emptyState("No such cluster", "Try part of an id or a name."),
    ];
    const focusedKey = this.#list.contains(document.activeElement) && document.activeElement.dataset.key;
    show(
      this.#list,
      rows.map((row) => row && html("li", {}, row)),
    );
    if (focusedKey) this.#list.querySelector(`[data-key="${focusedKey}"]`)?.focus({ preventScroll: true });
    show(this.#detail, profileOf(this.#clusters.find(({ id }) => id === this.#selected) ?? this.#clusters[0]));
  }
}
