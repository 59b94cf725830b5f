// The dashboard: asks the worker for news once a second while the page is in view, and passes it to the panels.

import { byId, emptyState, html, onChange, onWidth, show } from "./dom.js";
import { plural, whole } from "./format.js";
import { deadLettersOf, refitsOf } from "./ledgers.js";
import { changeLogOf, timelineOf } from "./lineage.js";
import { ClusterMap, describePlane } from "./map.js";
import { Roster } from "./roster.js";
import { vitalsOf } from "./vitals.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10_000;
const MOST_POINTS = 1500;
const STATES = {
  labelling: ["Labelling", "good"],
  standby: ["Standing by", "calm", "This worker holds no partition. It takes over when another one leaves."],
  waiting: ["Waiting", "calm"],
  disconnected: ["No Kafka", "bad", "Kafka is not answering. The worker keeps trying, and goes on by itself."],
  stuck: ["Stuck", "bad", "The worker has stopped making progress. Its log says more."],
  unreachable: ["Offline", "bad", "The worker is not answering. This is the last that it said."],
};

let scene = null;
let points = [];
let selected = null;
let isPaused = false;

const map = new ClusterMap(byId("map"), { onSelect: select, fadesOldPoints: true });
const roster = new Roster(byId("clusters"), { onSelect: select });

function select(id) {
  selected = scene?.clusters.some((cluster) => cluster.id === id) ? id : null;
  map.select(selected);
  if (scene) roster.select(selected);
}

const showState = onChange((state, waitingFor, configErrors) => {
  const [label, tone, explanation] = STATES[state];
  byId("state").dataset.tone = byId("notice").dataset.tone = tone;
  show(byId("state"), label);
  const notices = [
    explanation ?? (waitingFor && `Waiting for ${waitingFor}.`),
    configErrors > 0 && `${plural(configErrors, "invalid config file")} refused since the start; the log says why.`,
  ];
  show(byId("notice"), notices.filter(Boolean).join(" "));
});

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
const showDeadLetters = onChange((...counts) => show(byId("dead-letters"), deadLettersOf(...counts)));
const showWait = onChange((waitingFor) => {
  const detail = waitingFor ? `Waiting for ${waitingFor}.` : "Events appear here once there is a model to label them.";
  show(
    byId("wait"),
    html("div", { class: "orbit" }, html("i"), html("i"), html("i")),
    emptyState("No model yet", detail),
  );
});

function showTimeline() {
  if (scene) show(byId("timeline"), timelineOf(scene.lineage, byId("timeline").clientWidth));
}

function showScene() {
  const { clusters, lineage, plane } = scene;
  const splits = lineage.versions.flatMap(({ changes }) => changes).filter(({ kind }) => kind === "split");
  const parents = new Map(splits.flatMap(({ from, to }) => to.map((id) => [id, from[0]])));
  for (const cluster of clusters) cluster.parent = parents.get(cluster.id);
  roster.update(clusters);
  select(selected);
  showTimeline();
  show(byId("changes"), changeLogOf(lineage));
  show(byId("map-note"), describePlane(plane));
  show(byId("clusters-note"), `${whole(clusters.length)}, with their shares`);
  const cut = lineage.unshown > 0 ? `; ${plural(lineage.unshown, "more cluster")} not drawn` : "";
  show(byId("lineage-note"), `Each lane is as thick as its cluster's share${cut}`);
}

/** A new scene comes with all of the events, placed anew. Those not seen before trickle in until the next poll. */
function takeEvents(events, isNewScene) {
  const newestSeen = points.at(-1)?.key ?? Infinity;
  const fresh = events.filter(({ key }) => key > newestSeen);
  fresh.forEach((event, index) => (event.appearsAt = performance.now() + (POLL_MS * index) / fresh.length));
  points = (isNewScene ? events : [...points, ...events]).slice(-MOST_POINTS);
  if (isNewScene || events.length) map.update({ plane: scene.plane, points, centres: scene.clusters });
}

function render({ status, history, scene: newScene, events }) {
  showState(status.state, status.model && status.waiting_for, status.config_errors);
  showIdentity(status.name, status.topics, status.trainer, status.model);
  show(byId("vitals"), vitalsOf(status, history));
  showRefits(status.refits);
  showDeadLetters(status.dead_letter_causes, status.tombstones, status.skipped_events);
  scene = status.model ? (newScene ?? scene) : null;
  document.body.classList.toggle("modelless", !scene);
  if (!scene) return showWait(status.waiting_for);
  if (newScene) showScene();
  takeEvents(events, Boolean(newScene));
}

async function fetchNews() {
  const known = new URLSearchParams({ scene: scene?.key ?? "", after: points.at(-1)?.key ?? 0 });
  try {
    const response = await fetch(`api/dashboard?${known}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function poll() {
  try {
    if (isPaused || document.hidden) return;
    const news = await fetchNews();
    if (!news) showState("unreachable");
    else if (!isPaused) render(news);
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  show(byId("pause"), isPaused ? "Resume view" : "Pause view");
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
onWidth(byId("timeline"), showTimeline);
showWait(null);
poll();
