"""Real models and a telemetry to feed, for tests of what a worker shows."""

from dataclasses import replace

import numpy as np

from stream_cluster import Config, Model, fit
from stream_cluster.telemetry import Telemetry


def blobs(clusters=3, dimensions=2, rows=600, seed=0) -> np.ndarray:
    """Well separated clusters; row `i` belongs to the `i % clusters`-th."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 4, (clusters, dimensions))
    centres[:, 0] += 12 * np.arange(clusters)
    return centres[np.arange(rows) % clusters] + rng.normal(0, 0.7, (rows, dimensions))


def new_telemetry(**tables) -> Telemetry:
    return Telemetry(Config(input={"topic": "events"}, **tables))


def running(rows: np.ndarray, **options) -> Telemetry:
    """The telemetry of a worker that has fitted `rows` and labelled them."""
    telemetry = new_telemetry()
    telemetry.connected = telemetry.ready = True
    telemetry.partitions = [0]
    telemetry.model_seen(replace(fit(rows, **options), reason="first", created=telemetry.started), replayed=False)
    label(telemetry, rows)
    return telemetry


def label(telemetry: Telemetry, rows: np.ndarray, event_id=lambda index: f"e{index}") -> None:
    telemetry.labelled(rows, telemetry.model.predict(rows), np.ones(len(rows), bool), event_id)


def successor(model: Model, **identity) -> Model:
    """The same clusters as the next version, with these parts of its identity changed."""
    identity = replace(model.identity, **{"changes": (), **identity})
    return replace(model, version=model.version + 1, reason="schedule", created=model.created + 1, identity=identity)


def customers(free="free", spend="spend") -> list[dict]:
    """Two segments in turn, which differ in a number, a category and a date."""
    noise = np.random.default_rng(0).normal(0, 3, 400).tolist()
    segments = [(10, free, "2020-01"), (100, "pro", "2024-06")]
    return [
        {spend: amount + noise[row], "plan": plan, "joined": f"{month}-0{1 + row // 2 % 9}"}
        for row in range(400)
        for amount, plan, month in [segments[row % 2]]
    ]
