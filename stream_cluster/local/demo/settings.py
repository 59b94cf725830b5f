"""The demo's config: its own Kafka and events, with the user's choices of how to learn and where to listen."""

from stream_cluster.config import Config
from stream_cluster.config.values import Span
from stream_cluster.local.demo.stream import FEATURES
from stream_cluster.local.ports import why_unusable

# A demo that is left running must not fill the disk.
BROKER_PROPERTIES = {"num.partitions": 2, "log.segment.bytes": 64 << 20, "log.retention.bytes": 128 << 20}


def demo_config(user: Config, bootstrap: str) -> Config:
    model, refit, http = user.model, user.refit, user.http
    if model.k is None and model.traits.needs_k:
        model = model.model_copy(update={"k": "auto"})
    columns = {name: column for name, column in (model.columns or {}).items() if name in FEATURES}
    model = model.model_copy(update={"columns": columns or None})  # The others are fields of the user's own events.
    # The stream changes in seconds, where the defaults are for streams that change in hours.
    quick = {"every": Span(seconds=2), "window": Span(seconds=6)}
    refit = refit.model_copy(update={key: span for key, span in quick.items() if key not in refit.model_fields_set})
    if "port" not in http.model_fields_set and why_unusable(http.port, http.host):
        http = http.model_copy(update={"port": 0})
    return Config.model_validate(
        {
            "seed": user.seed,
            "kafka": {"bootstrap_servers": bootstrap},
            "input": {"topic": "visits", "features": FEATURES},
            "output": {"delivery": user.output.delivery},
            "model": model,
            "refit": refit,
            "log": user.log,
            "http": http,
        }
    )
