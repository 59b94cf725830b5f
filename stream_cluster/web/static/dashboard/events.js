// Single events with their reasons: the strangest recent ones, and one that the user types in.

import { badge, nameOf } from "../clusters/profiles.js";
import { breakable, byId, emptyState, html, notice, onChange, show } from "../common/dom.js";
import { moment, resolved, score } from "../common/format.js";

const STRANGE = 3;

function said(value, other) {
  if (typeof value !== "number") return value ?? "missing";
  return resolved(value, (typeof other === "number" ? value - other : value) / 3);
}

function reasonsOf(why) {
  const item = ({ feature, value, typical }) =>
    html(
      "li",
      {},
      html("span", {}, breakable(feature)),
      " ",
      html("strong", {}, said(value, typical)),
      " ",
      typical !== value && html("small", {}, `typical ${said(typical, value)}`),
    );
  return html("ul", { class: "reasons" }, why.map(item));
}

function labelOf(label, ...facts) {
  const tone = label.score > STRANGE ? "failed" : "";
  const cluster = [badge(label.cluster), html("span", {}, nameOf({ id: label.cluster, name: label.name }))];
  const details = [...facts, label.group, label.outlier && "outlier"].filter((fact) => fact || fact === 0);
  return html(
    "li",
    {},
    html("span", { class: `tag ${tone}`, title: "Score" }, score(label.score)),
    html("div", {}, html("p", {}, cluster), html("small", {}, details.join(" · "))),
    reasonsOf(label.why),
  );
}

export const showStrangest = onChange((events) => {
  const items = events.map((event) => labelOf(event, event.id, moment(event.time)));
  const nothing = emptyState("None yet", "Events appear here as this worker labels them.");
  show(byId("strangest"), items.length ? html("ol", { class: "labels" }, items) : nothing);
});

let example = "";

/** Fill the box, unless the user has written in it. */
export function offerExample(event) {
  const box = byId("trial-event");
  if (box.value === example) box.value = example = JSON.stringify(event, null, 1);
}

async function answerTo(body) {
  try {
    const url = new URL("api/predict", location.origin + location.pathname);
    const response = await fetch(url, { method: "POST", body, headers: { "Content-Type": "application/json" } });
    return await response.json();
  } catch {
    return { error: "The worker did not answer." };
  }
}

byId("trial").addEventListener("click", async () => {
  const answers = [await answerTo(byId("trial-event").value)].flat().slice(0, 20);
  const item = (answer) => (answer.error ? html("li", {}, notice("bad", answer.error)) : labelOf(answer));
  show(byId("trial-answer"), answers.map(item));
});
