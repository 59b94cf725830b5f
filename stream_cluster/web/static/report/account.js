// What became of each row and column of the file.

import { html } from "../common/dom.js";
import { plural, whole } from "../common/format.js";
import { panel } from "../common/panels.js";

const ROWS_NAMED = 30;

export function accountOf({ rows, rejected, empty_rows, sampled, used, left_out, id, rejections }) {
  const rejection = ({ cause, count, first_rows }) => {
    const named = first_rows.slice(0, ROWS_NAMED);
    return `${plural(count, "row")} rejected: ${cause} (${count > named.length ? "first " : ""}at ${named.join(", ")})`;
  };
  const byReason = Map.groupBy(Object.keys(left_out), (column) => left_out[column]);
  const entry = (term, lines) => [html("dt", {}, term), html("dd", {}, lines.map((line) => line && html("p", {}, line)))];
  return panel(
    { title: "The file", span: "full" },
    html(
      "dl",
      { class: "account" },
      entry("Rows", [
        `${whole(rows)} read, and ${rejected ? whole(rows - rejected) : "all"} usable`,
        sampled ? `A uniform sample of ${whole(sampled)} was learnt from` : null,
        ...rejections.map(rejection),
        empty_rows ? `${plural(empty_rows, "empty row")} skipped` : null,
      ]),
      entry("Used", [used.join(", ")]),
      id && entry("Id", [id]),
      byReason.size > 0 && entry("Left out", [...byReason].map(([reason, columns]) => `${columns.join(", ")} (${reason})`)),
    ),
  );
}
