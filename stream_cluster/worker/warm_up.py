"""Compiles kernels ahead of their use. `python -m stream_cluster.worker.warm_up` fills the cache for an image."""

from contextlib import suppress

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.config.algorithms import ALGORITHMS
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.records.batch_reader import BatchReader, Fetched
from stream_cluster.kafka.records.columns import Column, Records, pack_headers
from stream_cluster.kernels.jit import has_saved_kernels
from stream_cluster.kernels.key_index import hash_keys
from stream_cluster.runtime.cpus import available_cpus
from stream_cluster.runtime.tasks import in_daemon_thread, task_group
from stream_cluster.text.embedder import Embedder, embedder_of, load_embedder
from stream_cluster.worker.event_values import event_values
from stream_cluster.worker.labeller.headers import HeaderFilter
from stream_cluster.worker.labeller.pipeline import stream_features
from stream_cluster.worker.table.changelog import output_codec
from stream_cluster.worker.table.states import KeyStates
from stream_cluster.worker.trainer.fit_process import cache_kernels


async def warm_up_worker(config: Config) -> None:
    """What any worker needs. If that has to be compiled, so has a fit, which a second core can do meanwhile."""
    await in_daemon_thread(warm_up_transport)
    async with task_group() as tasks:
        if has_saved_kernels() and available_cpus() > 1:
            tasks.create_task(cache_kernels(config.model))
        await in_daemon_thread(lambda: warm_up_codec(config))


def warm_up_transport() -> None:
    """Write a batch and read it back."""
    builder = BatchBuilder(Topic("warm-up", 1, {}))
    builder.add_values([b"value"], 0)
    batch = builder.batches()[0]
    batch.seal(0, 0, 0, transactional=False)
    fetched = Fetched(batch.topic, np.array(batch.data))
    fetched.add(0, 0, 0, len(batch.data))
    list(BatchReader().blocks(fetched))
    HeaderFilter().inherited(Column.of([pack_headers([(b"name", None)])]))


def warm_up_codec(config: Config) -> None:
    nothing, no_numbers = Column.of([]), np.empty(0, np.int64)
    event_values(config.input, Records(nothing, nothing, nothing, no_numbers, no_numbers, no_numbers))
    if config.input.embeds:  # Which embedder that takes may be for the model to say.
        return
    features = FeatureSpec.of_input(config.input, vector_length=1)
    assert features
    Codec(config, features).warm_up(has_probability=config.model.traits.has_probability)


def warm_up_table(config: Config) -> None:
    KeyStates().replace(hash_keys(*Column.of([b"a", b"b"])), np.arange(2), np.arange(2), 1)
    output_codec(config, config.labels_topic).warm_up()


def warm_up_embedder(config: Config, model: Model | None) -> Embedder:
    """Load the embedder that the config and the model agree on, which may mean a download."""
    recorded = model and stream_features(config, model).embedder
    return embedder_of(recorded) if recorded else load_embedder(config.input.embedder)


def _warm_up_refits() -> None:
    """What a stream needs besides a fit: the tracker, and the score that every published model has."""
    from stream_cluster.training.replay import Replay

    config = Config.load(overrides=["model.k=2", 'output.fields=["score", "why"]'])
    rows = np.random.default_rng(0).normal(size=(400, 2)) + np.tile([[10, 0], [0, 10]], (200, 1))
    Replay(config, FeatureSpec(2), rate=5).feed(rows)


def _warm_up_everything() -> None:
    from stream_cluster.clustering.fit import warm_up
    from stream_cluster.config import ModelConfig

    warm_up_transport()
    for events, labels in (("msgpack", "msgpack"), ("json", "json"), ("avro", "avro"), ("protobuf", "json")):
        # Labels with a probability need every kernel that plain ones do, and more.
        settings = ["input.topic=warm-up", f"input.format={events}", f"output.format={labels}", "model.algorithm=gmm"]
        registry = ["input.schema_registry.url=http://never-asked.invalid"] * (events in ("avro", "protobuf"))
        config = Config.load(overrides=settings + registry)
        with suppress(UsageError):  # Its extra is not installed.
            warm_up_codec(config)
            warm_up_table(config)
    for metric in ("euclidean", "cosine", "manhattan"):
        warm_up(ModelConfig.of(k=2, metric=metric))
        warm_up(ModelConfig.of(algorithm="dbscan", metric=metric))
    for init in ("random", "density", "grid"):
        warm_up(ModelConfig.of(k="auto", init=init))
    for name, algorithm in ALGORITHMS.items():
        warm_up(ModelConfig.of(algorithm=name, k=2 if algorithm.needs_k else None))
    _warm_up_refits()


if __name__ == "__main__":
    _warm_up_everything()
