"""Label Kafka events with their cluster, live, under ids that keep their meaning."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_cluster.api import fit
    from stream_cluster.clustering.model.model import Model
    from stream_cluster.config import Config
    from stream_cluster.worker.lifecycle import Worker
    from stream_cluster.worker.live_model import LiveModel

__all__ = ["Config", "LiveModel", "Model", "Worker", "fit"]

# Imported on first use, so that `stream-cluster --help` does not load Numba.
_HOMES = {
    "Config": "config",
    "LiveModel": "worker.live_model",
    "Model": "clustering.model.model",
    "Worker": "worker.lifecycle",
    "fit": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
