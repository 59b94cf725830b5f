// The dashboard's row of tiles: each figure now, and over the last two minutes.

import { sparkline } from "../common/charts.js";
import { count, duration, mebibytes, percent, plural } from "../common/format.js";
import { tile } from "../common/tiles.js";
import { isRejecting, sumOf } from "./health.js";

const meanOf = (seconds, key) => sumOf(seconds, key) / seconds.length;

export function vitalsOf(status, history) {
  const lately = history.slice(-3);
  const lastMinute = history.slice(-60);
  const series = (key) => history.map((second) => second[key]);
  const outlierShares = history.map(({ events, outliers }) => (events ? outliers / events : null));
  const timed = history.slice(-5).filter((second) => second.latency_s !== null);
  return [
    {
      label: "Throughput",
      value: lately.length ? `${count(meanOf(lately, "events"))}/s` : "–",
      note: `${count(status.events)} labelled`,
      chart: sparkline(series("events")),
    },
    {
      label: "Lag",
      value: count(status.lag),
      note: status.lag === null ? "unknown" : `events, in ${plural(status.partitions.length, "partition")}`,
      chart: sparkline(series("lag"), Math.max(100, meanOf(lastMinute, "events") || 0)),
    },
    {
      label: "Dead letters",
      value: count(status.dead_letters),
      note: `${percent(status.dead_letters / (status.dead_letters + status.events) || 0)} of events`,
      tone: isRejecting(status, history) ? "bad" : status.dead_letters > 0 && "warning",
      chart: sparkline(series("dead_letters"), 1),
    },
    {
      label: "Latency",
      value: duration(meanOf(timed, "latency_s")),
      note: "from event to label",
      chart: sparkline(series("latency_s"), 0.01),
    },
    {
      label: "Outliers",
      value: percent(sumOf(history.slice(-10), "outliers") / sumOf(history.slice(-10), "events")),
      note: `${count(status.outliers)} in all`,
      chart: sparkline(outlierShares, 0.02),
    },
    { label: "CPU", value: percent(meanOf(lately, "cpu")), note: "of one core", chart: sparkline(series("cpu"), 0.25) },
    {
      label: "Memory",
      value: mebibytes(history.at(-1)?.memory_bytes),
      note: status.time ? `up for ${duration(Math.max(1, Math.round(status.time - status.started)))}` : "unknown",
      chart: sparkline(series("memory_bytes"), 1.5 * (history.at(-1)?.memory_bytes ?? 0)),
    },
  ].map(tile);
}
