// A table's moves: how far the relabelling has come, and where each recent model took keys from and to.

import { nameOf } from "../clusters/profiles.js";
import { emptyState, html, table } from "../common/dom.js";
import { percent, plural, whole } from "../common/format.js";

export function movesNoteOf({ keys, relabelling, moves }) {
  const state = relabelling === null ? "every label is current" : `relabelling, ${percent(relabelling)} done`;
  return `${plural(keys, "key")}; ${state}; ${whole(moves.event ?? 0)} came, went or moved by their own rows`;
}

export function movesOf(versions, names) {
  if (!versions.length) return emptyState("No model has moved a key", "Those that a new model moves are counted here.");
  const cluster = (id) => nameOf({ id, name: names[id] });
  const flow = ({ from, to, keys }, _, [largest]) =>
    html(
      "li",
      {},
      html("span", { class: "clipped" }, `${cluster(from)} → ${cluster(to)}`),
      html("span", { class: "number" }, whole(keys)),
      html("span", { class: "bar", "--size": keys / largest.keys }),
    );
  return table(
    ["Model", "Keys moved", "Largest moves"],
    versions.map(({ version, keys, between }) => [
      html("span", { class: "tag published" }, `v${version}`),
      whole(keys),
      html("ul", { class: "causes flows" }, between.map(flow)),
    ]),
  );
}
