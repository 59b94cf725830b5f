// The dashboard's two lists: refits, and dead letters by cause.

import { emptyState, html, table } from "../common/dom.js";
import { count, duration, moment, plural, quantity, score } from "../common/format.js";
import { causeText } from "./health.js";

function convergenceOf({ iterations, converged }) {
  if (converged === null) return "–";
  return [
    converged ? "yes" : html("span", { class: "warning" }, "no"),
    iterations > 0 && html("small", {}, ` in ${iterations}`),
  ];
}

export function refitsOf(refits) {
  if (!refits.length) return emptyState("No refits yet", "Each fit is listed here, with what came of it.");
  const outcome = ({ result, version, verdict }) => [
    html("span", { class: `tag ${result}` }, result === "published" ? `v${version}` : result),
    html("span", { class: "verdict" }, verdict),
  ];
  return table(
    ["When", "Reason", "Outcome", "Rows", "Took", "Converged", "SSE", "Silhouette"],
    refits
      .toReversed()
      .map((refit) => [
        moment(refit.finished),
        refit.reason,
        html("div", { class: "outcome" }, outcome(refit)),
        count(refit.rows),
        duration(refit.seconds),
        convergenceOf(refit),
        quantity(refit.sse),
        score(refit.silhouette),
      ]),
  );
}

export function deadLettersOf(causes, tombstones, skipped) {
  const entries = Object.entries(causes);
  const row = ([cause, number]) =>
    html(
      "li",
      {},
      html("span", {}, causeText(cause)),
      html("span", { class: "number" }, count(number)),
      html("span", { class: "bar", "--size": number / entries[0][1] }),
    );
  const asides = [
    tombstones > 0 && `${plural(tombstones, "tombstone")} passed on`,
    skipped > 0 && `${plural(skipped, "event")} expired unread`,
  ];
  return [
    entries.length
      ? html("ul", { class: "causes" }, entries.map(row))
      : emptyState("None", "No event has been rejected."),
    asides.map((text) => text && html("p", { class: "aside" }, text)),
  ];
}
