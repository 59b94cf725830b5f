// The worker's state in a word, and all that is wrong with it in sentences.

import { count, moment, plural } from "../common/format.js";

const STALLED_SECONDS = 15;
const REJECTED_IN_A_ROW = 10;
const STATES = {
  labelling: ["Labelling", "good"],
  standby: ["Standing by", "calm", "This worker holds no partition. It takes over when another one leaves."],
  waiting: ["Waiting", "calm"],
  stalled: ["Stalled", "warning", "Events are waiting, and none is being labelled. The worker's log says why."],
  degenerate: ["Poor model", "warning"],
  rejecting: ["Rejecting events", "bad"],
  disconnected: ["No Kafka", "bad", "Kafka is not answering. The worker keeps trying, and goes on by itself."],
  stuck: ["Stuck", "bad", "The worker has stopped making progress. Its log says more."],
};
const SILENCES = {
  paused: ["Paused", "calm", "The view is paused, not the worker."],
  unreachable: ["Offline", "bad", "The worker is not answering."],
  refused: ["Signed out", "bad", "The worker refuses this browser. Reload the page to sign in."],
};

export const sumOf = (seconds, key) => seconds.reduce((sum, second) => sum + second[key], 0);
export const causeText = (cause) => cause.replaceAll(/[_-]/g, " ");

export function isRejecting(status, history) {
  const lately = history.slice(-30);
  const hasStopped = status.dead_letters_in_a_row >= (status.events ? REJECTED_IN_A_ROW : 1);
  return hasStopped || sumOf(lately, "dead_letters") > Math.max(sumOf(lately, "events"), REJECTED_IN_A_ROW);
}

function stateOf(status, history) {
  if (status.state !== "labelling") return status.state;
  if (isRejecting(status, history)) return "rejecting";
  const idle = history.slice(-STALLED_SECONDS).filter((each) => each.lag > 0 && !each.events && !each.dead_letters);
  if (idle.length === STALLED_SECONDS) return "stalled";
  return status.model.dominant_share ? "degenerate" : "labelling";
}

function deadLetterNotice(status, history) {
  const [cause] = Object.keys(status.dead_letter_causes);
  const isBad = isRejecting(status, history);
  if (!isBad && !sumOf(history, "dead_letters")) return null;
  const counts = `${plural(status.dead_letters, "dead letter")} against ${count(status.events)} labelled`;
  return [isBad ? "bad" : "warning", `${counts}, mostly: ${causeText(cause)}. See them with: stream-cluster dead-letters list`];
}

/** `{ label, tone, notices }`, where a notice is `[tone, text]`. */
export function healthOf(status, history) {
  const [label, tone, explanation] = STATES[stateOf(status, history)];
  const { model, waiting_for } = status;
  const lastRefit = status.refits.at(-1);
  const notices = [
    explanation && [tone, explanation],
    model && waiting_for && ["calm", `Waiting for ${waiting_for}.`],
    status.config_invalid && ["bad", "The config file is invalid, so the worker goes on as it was. Its log says why."],
    status.must_upgrade && ["bad", "There is a model from a newer release. Upgrade this worker, which can't read it."],
    deadLetterNotice(status, history),
    lastRefit?.result === "failed" && ["bad", `The last refit failed: ${lastRefit.verdict}`],
    ...(model?.warnings ?? []).map((warning) => [model.dominant_share ? "bad" : "warning", `Model v${model.version}: ${warning}`]),
  ];
  return { label, tone, notices: notices.filter(Boolean) };
}

/** The same, for a page that gets no news. `heardAt` is the time of the last. */
export function silenceOf(cause, heardAt) {
  const [label, tone, explanation] = SILENCES[cause];
  return { label, tone, notices: [[tone, explanation + (heardAt ? ` All below is as of ${moment(heardAt)}.` : "")]] };
}
