"""The worker's state and its last two minutes, as JSON values. Neither grows with the model."""

import time
from itertools import pairwise
from typing import Any

from stream_cluster.clustering.model.model import Model
from stream_cluster.telemetry import SECONDS_KEPT, Telemetry

_MOST_FLOWS = 6


def _state_of(telemetry: Telemetry) -> str:
    if not telemetry.is_live():
        return "stuck"
    if not telemetry.connected:
        return "disconnected"
    if telemetry.waiting_for or telemetry.model is None or not telemetry.ready:
        return "waiting"
    return "labelling" if telemetry.partitions else "standby"


def facts_of(model: Model) -> dict[str, Any]:
    """The figures that sum up a model."""
    return {
        "version": model.version,
        "algorithm": model.options.algorithm,
        "metric": model.options.metric,
        "scale": model.options.scale,
        "pinned": model.pinned,
        "reason": model.reason,
        "created": model.created,
        "dimensions": model.preprocessor.featurizer.dimensions,
        "clusters": len(model.ids),
        "rows": model.rows,
        "sse": model.sse,
        "silhouette": model.silhouette,
        "dominant_share": model.dominant_share,
        "warnings": model.warnings,
    }


def status_of(telemetry: Telemetry) -> dict[str, Any]:
    """The body of `/api/status`."""
    return {
        "name": telemetry.group,
        "topics": {
            "input": telemetry.input_topic,
            "labels": telemetry.labels_topic,
            "dead_letters": telemetry.dead_letter_topic,
        },
        "time": time.time(),
        "started": telemetry.started,
        "state": _state_of(telemetry),
        "waiting_for": telemetry.waiting_for,
        "connected": telemetry.connected,
        "ready": telemetry.ready,
        "trainer": telemetry.is_trainer,
        "partitions": telemetry.partitions,
        "lag": telemetry.total_lag,
        "events": telemetry.events,
        "outliers": telemetry.outliers,
        "tombstones": telemetry.tombstones,
        "skipped_events": telemetry.skipped_events,
        "dead_letters": telemetry.dead_letters.total(),
        "dead_letter_causes": dict(telemetry.dead_letters.most_common()),
        "dead_letters_in_a_row": telemetry.dead_letters_in_a_row,
        "config_invalid": telemetry.config_invalid,
        "must_upgrade": telemetry.must_upgrade,
        "config_errors": telemetry.config_errors,
        "model": facts_of(telemetry.model) if telemetry.model else None,
        "refits": list(telemetry.refits),
        "table": _table_of(telemetry),
    }


def _table_of(telemetry: Telemetry) -> dict[str, Any] | None:
    """None for events. The versions that moved keys come newest first, and count those of every worker."""
    if not (moved_by := telemetry.moved_by):
        return None
    summaries = ((version.number, moved_by(version.number, _MOST_FLOWS)) for version in reversed(telemetry.versions))
    return {
        "keys": telemetry.keys,
        "relabelling": telemetry.relabelling,
        "moves": telemetry.moves,
        "versions": [{"version": number, **moves} for number, moves in summaries if moves and moves["keys"]],
    }


def history_of(telemetry: Telemetry) -> list[dict[str, float | None]]:
    """One entry for each of the last whole seconds, oldest first."""
    oldest = telemetry.second(time.monotonic()).index - SECONDS_KEPT
    history = []
    for second, following in pairwise(telemetry.seconds):
        gauges = {
            "cpu": (following.cpu_s - second.cpu_s) / (following.opened - second.opened),
            "memory_bytes": following.memory_bytes,
            "lag": following.lag,
        }
        if second.index >= oldest:
            latency_s = second.latency_sum_s / second.acknowledgements if second.acknowledgements else None
            counts = {"events": second.events, "outliers": second.outliers, "dead_letters": second.dead_letters}
            history.append({**counts, "latency_s": latency_s, **gauges})
        idle_seconds = following.index - max(second.index + 1, oldest)
        history += [{"events": 0, "outliers": 0, "dead_letters": 0, "latency_s": None, **gauges}] * idle_seconds
    return history
