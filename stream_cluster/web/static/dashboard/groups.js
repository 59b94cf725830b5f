// The picker of the group whose clusters are shown.

import { byId, html, onChange, show } from "../common/dom.js";
import { plural } from "../common/format.js";

/** As a part of the query for news. */
export const chosenGroup = () => (byId("group").value ? { group: byId("group").value } : {});

const showValues = onChange((values) =>
  show(
    byId("group-values"),
    values.map((value) => html("option", { value })),
  ),
);

function noteOf({ field, count, past_limit: isFull, typed, shown }) {
  if (shown) return `The clusters and events of ${field} ${shown}. The counts are those of all groups, and a refit's figures the shared model's.`;
  const lacking = typed ? `“${typed}” has no model of its own. ` : "";
  const full = isFull ? " That is the limit: further groups use the shared model." : "";
  return `${lacking}This is the shared model, which labels new groups. Pick a ${field} to see its own (${plural(count, "group")}).${full}`;
}

const showNote = onChange((text) => show(byId("group-note"), text));

export function showGroups(groups) {
  byId("group-bar").hidden = !groups;
  if (!groups) return;
  show(byId("group-field"), groups.field);
  showValues(groups.values);
  showNote(noteOf(groups));
}
