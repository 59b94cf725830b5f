// Single events with their reasons: the strangest recent ones, and one that the user types in.

import { badge, nameOf } from "../clusters/profiles.js";
import { breakable, byId, emptyState, html, notice, onChange, show } from "../common/dom.js";
import { moment, quantity, resolved, score } from "../common/format.js";
import { apiUrl } from "./api.js";

const STRANGE = 3;

let example = "";
let textField = null;

/** An oddity needs the digits that tell it from what is typical. Other reasons may be as near to that as they like. */
function said(value, other, isOddity) {
  if (typeof value !== "number") return value ?? "missing";
  return isOddity && typeof other === "number" ? resolved(value, (value - other) / 3) : quantity(value);
}

function reasonsOf({ why, text }, isOddity) {
  const item = ({ feature, value, typical }) => {
    // An embedded text has no value, and keywords for what is typical.
    if (value === null && feature === textField) return html("li", {}, html("small", {}, `Its cluster: ${typical}`));
    const [own, usual] = [said(value, typical, isOddity), said(typical, value, isOddity)];
    const compared = own !== usual && html("small", {}, `typical ${usual}`);
    return html("li", {}, html("span", {}, breakable(feature)), " ", html("strong", {}, own), " ", compared);
  };
  return html("ul", { class: "reasons" }, text && html("li", {}, html("q", {}, text)), why.map(item));
}

function labelOf(label, isOddity, ...facts) {
  const tone = label.score > STRANGE ? "failed" : "";
  const cluster = [badge(label.cluster), html("span", {}, nameOf({ id: label.cluster, name: label.name }))];
  const details = [...facts, label.group, label.outlier && "outlier"].filter((fact) => fact || fact === 0);
  return html(
    "li",
    {},
    html("span", { class: `tag ${tone}`, title: "Score" }, score(label.score)),
    html("div", {}, html("p", {}, cluster), html("small", {}, details.join(" · "))),
    reasonsOf(label, isOddity),
  );
}

export const showStrangest = onChange((events, group) => {
  const items = events.map((event) => labelOf(event, true, event.id, moment(event.time)));
  const nothing = group
    ? emptyState("None of this group", "None of its events is among the strangest of all groups.")
    : emptyState("None lately", "Events appear here as this worker labels them.");
  show(byId("strangest"), items.length ? html("ol", { class: "labels" }, items) : nothing);
});

/** Fill the box, unless the user has written in it. */
export function offerExample(event, embeddedField) {
  textField = embeddedField;
  const box = byId("trial-event");
  if (box.value === example) box.value = example = JSON.stringify(event, null, 1).replace(/\[\n.*?\n *\]/gs, (list) => list.replace(/\n */g, " "));
}

async function answerTo(body) {
  try {
    const response = await fetch(apiUrl("predict"), { method: "POST", body, headers: { "Content-Type": "application/json" } });
    return await response.json();
  } catch {
    return { error: "The worker did not answer." };
  }
}

byId("trial").addEventListener("click", async () => {
  const answers = [await answerTo(byId("trial-event").value)].flat().slice(0, 20);
  const item = (answer) => (answer.error ? html("li", {}, notice("bad", answer.error)) : labelOf(answer, answer.outlier));
  show(byId("trial-answer"), answers.map(item));
});
