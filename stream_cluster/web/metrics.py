"""The worker's Prometheus metrics, read from its telemetry at each scrape."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from stream_cluster.clustering.model.identity import Kind
from stream_cluster.telemetry import LATENCY_BOUNDS_S, RefitResult, Telemetry

_PREFIX = "stream_cluster_"


def registry_of(telemetry: Telemetry) -> CollectorRegistry:
    """A registry of the worker's own, so that it can run inside a program that has metrics too."""
    registry = CollectorRegistry()
    registry.register(_WorkerCollector(telemetry))
    ProcessCollector(registry=registry)
    return registry


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(_PREFIX + name, meaning, value)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(_PREFIX + name, meaning, value)


def _counter_by(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(_PREFIX + name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


class _WorkerCollector(Collector):
    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry

    def collect(self) -> Iterable[Metric]:
        return [*self._stream(), *self._state(), *self._learning(), *self._table()]

    def _stream(self) -> Iterator[Metric]:
        seen = self._telemetry
        yield _counter("events", "Events labelled.", seen.events)
        yield _counter("outliers", "Events labelled as outliers.", seen.outliers)
        yield _counter("strange_events", "Events labelled with a score above 3.", seen.strange_events)
        yield _counter("tombstones", "Tombstones passed on.", seen.tombstones)
        yield _counter("skipped_events", "Events that expired before they were read.", seen.skipped_events)
        # The total has no label, so that it exists at zero and `increase` sees the first dead letter.
        yield _counter("dead_letters", "Events sent to the dead-letter topic.", seen.dead_letters.total())
        yield _counter_by("dead_letter_causes", "Dead letters by cause.", "cause", seen.dead_letters)

        yield _gauge("lag_events", "Events not yet labelled in this worker's partitions.", sum(seen.lag.values()))
        lag = GaugeMetricFamily(f"{_PREFIX}partition_lag_events", "Lag in each partition.", labels=["partition"])
        for partition, events in sorted(seen.lag.items()):
            lag.add_metric([str(partition)], events)
        yield lag

        bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
        yield HistogramMetricFamily(
            f"{_PREFIX}latency_seconds",
            "From an event's timestamp to its label's acknowledgement, observed once for each write.",
            buckets=list(zip(bounds, accumulate(seen.latency_counts), strict=True)),
            sum_value=seen.latency_sum_s,
        )

    def _state(self) -> Iterator[Metric]:
        seen = self._telemetry
        yield _gauge("connected", "1 while Kafka answers.", seen.connected)
        yield _gauge("ready", "1 while the worker is in its consumer group.", seen.ready)
        yield _gauge("trainer", "1 on the worker that refits the model.", seen.is_trainer)
        yield _gauge("must_upgrade", "1 once a later release has written a model.", seen.must_upgrade)
        yield _gauge("partitions", "Input partitions that this worker holds.", len(seen.partitions))
        yield _counter("config_errors", "Reloads of the config that were refused as invalid.", seen.config_errors)
        yield _gauge("config_invalid", "1 while the config file is invalid.", seen.config_invalid)

    def _table(self) -> Iterator[Metric]:
        if not (seen := self._telemetry).moved_by:
            return
        progress = 1 if seen.relabelling is None else seen.relabelling
        yield _gauge("table_keys", "Keys that have a label, in this worker's partitions.", seen.keys)
        yield _gauge("relabelling", "1 while the labels are checked against the model.", seen.relabelling is not None)
        yield _gauge("relabel_progress", "The share of the input that this pass has read; 1 at rest.", progress)
        yield _gauge("relabel_remaining_keys", "Keys that this pass has yet to label.", seen.outdated_keys)
        moves = {cause: seen.moves[cause] for cause in ("event", "model")}
        yield _counter_by("moves", "Changes of a key's cluster, by cause.", "cause", moves)

    def _learning(self) -> Iterator[Metric]:
        seen, model = self._telemetry, self._telemetry.model
        yield _gauge("model_version", "The current version; 0 before the first.", model.version if model else 0)
        yield _gauge("model_pinned", "1 while no refit may replace the model.", bool(model and model.pinned))
        yield _gauge("clusters", "Clusters in the current model.", len(model.ids) if model else 0)
        groups = model and model.groups
        yield _gauge("groups", "Groups with a model of their own.", len(groups.members) if groups else 0)
        yield _gauge(
            "groups_past_limit", "1 while groups go without a model for lack of room.", bool(groups and groups.is_full)
        )
        changes = {kind: seen.cluster_changes[kind] for kind in get_args(Kind)}
        yield _counter_by("cluster_changes", "Changes in the models seen since the worker started.", "kind", changes)
        results = {result: seen.refit_results[result] for result in get_args(RefitResult)}
        yield _counter_by("refits", "This worker's refits, by what came of them.", "result", results)
        yield _counter("refit_failures", "This worker's refits that crashed or hung.", results["failed"])
        yield _gauge("last_refit_timestamp_seconds", "When the last known refit finished; 0 if none.", seen.last_refit)
