"""The same job in the fastest plain Python: librdkafka, msgspec's structs, and one matrix product for each poll."""

import argparse
import gc
import time
from collections.abc import Callable

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer

from benchmarks.speed.formats import Label, cases
from tests.support.formats.registry import FakeRegistry

Assign = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def assigner(method: str, centroids: np.ndarray) -> Assign:
    half_norms = (centroids**2).sum(axis=1) / 2

    def euclidean(rows):
        rows = rows.astype("f4")
        cluster = (rows @ centroids.T - half_norms).argmax(axis=1)
        return cluster, np.linalg.norm(rows - centroids[cluster], axis=1)

    if method == "cosine":
        return lambda rows: euclidean(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    if method == "manhattan":
        from sklearn.metrics import pairwise_distances_argmin_min

        return lambda rows: pairwise_distances_argmin_min(rows, centroids, metric="manhattan")
    if method == "gmm":
        from sklearn.mixture import GaussianMixture

        around = np.repeat(centroids, 100, axis=0)
        mixture = GaussianMixture(len(centroids)).fit(np.random.default_rng(0).normal(around))
        return lambda rows: ((chances := mixture.predict_proba(rows)).argmax(axis=1), chances.max(axis=1))
    return euclidean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bootstrap", "source", "sink", "centroids"):
        parser.add_argument(name)
    parser.add_argument(
        "--case", default="msgpack, 16 numbers", help="one of benchmarks.speed.formats, for the shape of the events"
    )
    parser.add_argument("--method", default="euclidean")
    parser.add_argument("--headers", action="store_true")
    parser.add_argument("--transactions", action="store_true")
    options = parser.parse_args()
    case = next(case for case in cases(FakeRegistry()) if case.name == options.case)
    assign = assigner(options.method, np.loadtxt(options.centroids, "f4", delimiter=",", ndmin=2))
    parse, sink, keeps_headers = case.parse, options.sink, options.headers
    encode = case.write_label
    client = {"bootstrap.servers": options.bootstrap}
    reading = {"group.id": sink, "auto.offset.reset": "earliest", "enable.auto.commit": False, "check.crcs": True}
    writing = {"enable.idempotence": True, "linger.ms": 10, "batch.size": 900_000, "delivery.report.only.error": True}
    writing |= {"queue.buffering.max.messages": 2_000_000} | (
        {"transactional.id": sink} if options.transactions else {}
    )
    consumer, producer = Consumer(client | reading | {"fetch.queue.backoff.ms": 5}), Producer(client | writing)
    consumer.subscribe([options.source])
    if options.transactions:
        producer.init_transactions()
        producer.begin_transaction()
    gc.disable()
    committed = time.monotonic()
    while True:
        if not (records := consumer.consume(2000, 0.05)):
            continue
        events = [parse(record.value()) for record in records]
        clusters, distances = assign(case.gather(events).reshape(len(events), -1))
        for record, event, cluster, distance in zip(
            records, events, clusters.tolist(), distances.tolist(), strict=True
        ):
            partition, copy = record.partition(), msgspec.Raw(record.value()) if case.include_event else None
            value = encode(Label(event.id, cluster, distance, False, 1, partition, record.offset(), copy))
            if keeps_headers:
                producer.produce(sink, value, record.key(), partition, headers=record.headers())
            else:
                producer.produce(sink, value, record.key(), partition)
        if time.monotonic() - committed > 1:
            if options.transactions:
                positions = consumer.position(consumer.assignment())
                producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
                producer.commit_transaction()
                producer.begin_transaction()
            else:
                producer.flush()
                consumer.commit()
            committed = time.monotonic()


if __name__ == "__main__":
    main()
