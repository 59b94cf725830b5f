// The dashboard: asks the worker for news once a second while the page is in view, and passes it to the panels.

import { Explorer } from "../clusters/explorer.js";
import { byId, emptyState, html, notice, onChange, onWidth, show } from "../common/dom.js";
import { plural } from "../common/format.js";
import { apiUrl } from "./api.js";
import { offerExample, showStrangest } from "./events.js";
import { chosenGroup, showGroups } from "./groups.js";
import { healthOf, silenceOf } from "./health.js";
import { deadLettersOf, refitsOf } from "./tables.js";
import { changeLogOf, timelineOf } from "./lineage.js";
import { movesNoteOf, movesOf } from "./moves.js";
import { vitalsOf } from "./vitals.js";

const POLL_MS = 1000;
const OVERDUE_MS = 5000;
const PATIENCE_MS = 20_000;
const LONGEST_PRESS_MS = 4000;
const MOST_POINTS = 1500;

let scene = null;
let points = [];
let heard = null;
let isPaused = false;
let pressEnded = Promise.resolve();

const explorer = new Explorer({ title: "Recent events", meansNote: " as of the last full refit", fadesOldPoints: true });

const showHealth = onChange(({ label, tone, notices }) => {
  byId("state").dataset.tone = tone;
  show(byId("state"), label);
  show(
    byId("notices"),
    notices.map((each) => notice(...each)),
  );
});

/** Grey the page out. A worker that does not answer has no present figures at all. */
function showSilence(cause) {
  if (isPaused && cause !== "paused") return;
  document.body.classList.add("stale");
  showHealth(silenceOf(cause, heard?.time));
  if (heard && !isPaused) show(byId("vitals"), vitalsOf({ ...heard, lag: null, time: NaN }, []));
}

const showIdentity = onChange((name, topics, isTrainer, model) => {
  document.title = `${name} · stream-cluster`;
  const topic = (text) => html("code", { class: "clipped", title: text }, text);
  show(
    byId("route"),
    topic(topics.input),
    html("span", { role: "img", "aria-label": "to" }, "→"),
    topic(topics.labels),
  );
  const facts = [
    model && html("strong", {}, `Model v${model.version}`),
    model && [model.algorithm, model.metric !== "euclidean" && `, ${model.metric}`],
    model?.pinned && html("span", { class: "warning" }, "pinned"),
    isTrainer ? "trainer" : "labeller",
  ];
  show(
    byId("facts"),
    facts.map((fact) => fact && html("li", {}, fact)),
  );
  show(byId("refits-note"), isTrainer ? "Every attempt" : "Published models; the trainer also lists other attempts");
});

const showRefits = onChange((refits) => show(byId("refits"), refitsOf(refits)));
const showMoves = onChange((versions, names) => show(byId("moves"), movesOf(versions, names)));
const showDeadLetters = onChange((...counts) => show(byId("dead-letters"), deadLettersOf(...counts)));
const showWait = onChange((waitingFor) => {
  const detail = waitingFor ? `Waiting for ${waitingFor}.` : "Events appear here once there is a model to label them.";
  show(
    byId("wait"),
    html("div", { class: "orbit" }, html("i"), html("i"), html("i")),
    emptyState("No model yet", detail),
  );
});

function showTable(table) {
  byId("moves-panel").hidden = !table;
  if (!table) return;
  show(byId("moves-note"), movesNoteOf(table));
  showMoves(table.versions, Object.fromEntries(scene.clusters.map(({ id, name }) => [id, name])));
}

function showTimeline() {
  if (scene) show(byId("timeline"), timelineOf(scene.lineage, byId("timeline").clientWidth));
}

function showScene(group) {
  const { clusters, lineage } = scene;
  const splits = lineage.versions.flatMap(({ changes }) => changes).filter(({ kind }) => kind === "split");
  const parents = new Map(splits.flatMap(({ from, to }) => to.map((id) => [id, from[0]])));
  for (const cluster of clusters) cluster.parent = parents.get(cluster.id);
  explorer.update(scene);
  offerExample(scene.example, scene.embedded_field);
  showTimeline();
  show(byId("changes"), changeLogOf(lineage));
  const cut = lineage.unshown > 0 ? `; ${plural(lineage.unshown, "more cluster")} not drawn` : "";
  show(byId("lineage-note"), `Each lane is as thick as its cluster's share${cut}`, group ? "; a group has only its latest version" : "");
}

/** A new scene comes with all of the events, placed anew. Those not seen before trickle in until the next poll. */
function takeEvents(events, isNewScene) {
  const newestSeen = points.at(-1)?.key ?? Infinity;
  const fresh = events.filter(({ key }) => key > newestSeen);
  fresh.forEach((event, index) => (event.appearsAt = performance.now() + (POLL_MS * index) / fresh.length));
  points = (isNewScene ? events : [...points, ...events]).slice(-MOST_POINTS);
  if (isNewScene || events.length) explorer.map.update({ plane: scene.plane, points, centres: scene.clusters });
}

function render({ status, history, scene: newScene, events, strangest, groups }) {
  // After a restart, the numbers of events and planes begin again.
  if (status.started !== heard?.started) points = [];
  if (newScene) newScene.plane.number = `${status.started} ${groups?.shown} ${newScene.plane.number}`;
  heard = status;
  showGroups(groups);
  document.body.classList.remove("stale");
  showHealth(healthOf(status, history));
  showIdentity(status.name, status.topics, status.trainer, status.model);
  show(byId("vitals"), vitalsOf(status, history));
  showRefits(status.refits);
  showDeadLetters(status.dead_letter_causes, status.tombstones, status.skipped_events);
  scene = status.model ? (newScene ?? scene) : null;
  document.body.classList.toggle("modelless", !scene);
  if (!scene) return showWait(status.waiting_for);
  if (newScene) showScene(groups?.shown);
  showTable(status.table);
  showStrangest(strangest, groups?.shown);
  takeEvents(events, Boolean(newScene));
}

/** The news, or else the cause of the silence. */
async function fetchNews() {
  const known = new URLSearchParams({ scene: scene?.key ?? "", after: points.at(-1)?.key ?? 0, ...chosenGroup() });
  const overdue = setTimeout(showSilence, OVERDUE_MS, "unreachable");
  try {
    const response = await fetch(apiUrl(`dashboard?${known}`), { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) return await response.json();
    return [401, 403].includes(response.status) ? "refused" : "unreachable";
  } catch {
    return "unreachable";
  } finally {
    clearTimeout(overdue);
  }
}

async function poll() {
  try {
    if (isPaused || document.hidden) return;
    const news = await fetchNews();
    await pressEnded;
    if (typeof news === "string") showSilence(news);
    else if (!isPaused) render(news);
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

// A click is lost if what was pressed is replaced or moved before the release, so news waits for that.
addEventListener("pointerdown", () => {
  pressEnded = new Promise((resolve) => {
    setTimeout(resolve, LONGEST_PRESS_MS);
    addEventListener("click", () => setTimeout(resolve), { once: true });
  });
});
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  show(byId("pause"), isPaused ? "Resume view" : "Pause view");
  if (isPaused) showSilence("paused");
});
show(byId("explorer"), Object.values(explorer.panels));
onWidth(byId("timeline"), showTimeline);
showWait(null);
poll();
