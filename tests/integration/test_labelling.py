"""One worker, real events in, labels out."""

import asyncio
import json
import signal
import struct
import time
from collections import Counter

import msgpack
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_cluster import Config, Worker
from tests.support.workers import PATIENCE_S, blobs, events, nearest

GOOD = msgpack.packb({"id": "x", "features": [1.0, 2.0]})
BAD = {
    "empty": b"",
    "cut short": GOOD[:-3],
    "trailing bytes": GOOD + b"\x01",
    "wrong length": msgpack.packb({"features": [1.0, 2.0, 3.0]}),
    "NaN": msgpack.packb({"features": [1.0, float("nan")]}),
    "text": msgpack.packb({"features": [1.0, "two"]}),
    "nested too deep": b"\x82" + msgpack.packb("features") + b"\x92\x01\x02\xa1x" + b"\x91" * 40 + b"\x01",
    "a length that lies": b"\x81" + msgpack.packb("features") + b"\xdd" + struct.pack(">I", 2**31) + b"\x01\x02",
}


def test_ninety_points_go_through_send_run_and_tail(deployment):
    rows, truth = blobs(90)
    points = deployment.folder / "points.csv"
    np.savetxt(points, rows, delimiter=",", header="x,y", comments="")
    worker = deployment.start()
    deployment.until(lambda: worker.logged("waiting for the topic"))
    assert deployment.topic not in deployment.kafka.topics()
    deployment.run("send", points)
    labels = [
        json.loads(line) for line in deployment.run("tail", "--from-beginning", "--count", 90).stdout.splitlines()
    ]
    assert list(labels[0]) == ["id", "cluster", "distance", "outlier", "model", "partition", "offset"]
    assert adjusted_rand_score(truth, [label["cluster"] for label in sorted(labels, key=lambda each: each["id"])]) == 1
    assert (worker.get("/live") and worker.get("/ready")) and worker.metric("events_total") == 90
    assert worker.stop() == 0


def write_mixture(deployment):
    """Good, bad and null events in every compression, among committed and aborted transactions."""
    rng, rows = np.random.default_rng(0), iter(blobs(10_000, spread=1.5)[0].tolist())
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        producer = deployment.kafka.producer(compression_type=codec, transactional_id=f"{deployment.topic}-{codec}")
        producer.init_transactions(PATIENCE_S)
        for ending in (producer.commit_transaction, producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            values = [
                *(msgpack.packb({"features": next(rows), "id": [codec, n]}) for n in range(300)),
                None,
                *BAD.values(),
            ]
            for index in rng.permutation(len(values)).tolist():
                key, headers = (
                    (b"key-%d" % index, [("trace", b"%d" % index), ("null", None)]) if index % 3 else (None, None)
                )
                producer.produce(deployment.topic, values[index], key, partition=index % 3, headers=headers)
            producer.flush(PATIENCE_S)
            ending(PATIENCE_S)


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_each_committed_record_ends_up_in_exactly_one_topic_in_order(deployment, delivery):
    kafka = deployment.kafka
    kafka.create(deployment.topic, 3)
    write_mixture(deployment)
    deployment.start(f"output.delivery={delivery}")
    deployment.until_caught_up()
    sources, models = kafka.read(deployment.topic), deployment.models()
    assert len(sources) == 5 * 2 * 309
    is_bad = [source.value() in BAD.values() for source in sources]
    outputs, letters = kafka.read(deployment.labels_topic), kafka.read(deployment.dead_letter_topic)
    for source, output in zip((s for s, bad in zip(sources, is_bad, strict=True) if not bad), outputs, strict=True):
        assert (output.partition(), output.key(), output.headers()) == (
            source.partition(),
            source.key(),
            source.headers(),
        )
        assert (output.value() is None) == (source.value() is None)
        if source.value():
            event, label = msgpack.unpackb(source.value()), msgpack.unpackb(output.value())
            assert (label["id"], label["partition"], label["offset"]) == (
                event["id"],
                source.partition(),
                source.offset(),
            )
            assert [label["cluster"]] == nearest(models[label["model"]], [event["features"]]).tolist()
    for source, letter in zip((s for s, bad in zip(sources, is_bad, strict=True) if bad), letters, strict=True):
        own, headers = source.headers() or [], dict(letter.headers())
        assert (letter.key(), letter.value(), letter.headers()[: len(own)]) == (source.key(), source.value(), own)
        place = [headers[f"__connect.errors.{name}"].decode() for name in ("topic", "partition", "offset")]
        assert place == [deployment.topic, str(source.partition()), str(source.offset())]
        assert len(headers["__connect.errors.exception.message"].split()) > 2


@pytest.mark.parametrize(("how", "may_repeat"), [(signal.SIGTERM, False), (signal.SIGKILL, True)])
def test_a_restart_under_load_loses_nothing_and_a_clean_one_repeats_nothing(deployment, how, may_repeat):
    deployment.kafka.create(deployment.topic, 2)
    deployment.configure(kafka__group_instance_id="only")
    worker, producer, sent = deployment.start(), deployment.kafka.producer(linger_ms=1), 0
    deadline, stopping = time.monotonic() + PATIENCE_S, False
    while worker.process.poll() is None and time.monotonic() < deadline:
        for value in events(blobs(100, seed=sent)[0], sent):
            producer.produce(deployment.topic, value)
        sent += 100
        producer.flush()
        if not stopping and deployment.kafka.size(deployment.labels_topic) > 0.9 * sent:
            worker.process.send_signal(how)
            stopping = True
    assert worker.exit_code() == (-how if may_repeat else 0)
    deployment.send(events(blobs(100)[0], sent))
    deployment.start()
    deployment.until_caught_up()
    counts = Counter(label["id"] for label in deployment.labels())
    assert set(counts) == set(range(sent + 100))
    assert may_repeat or max(counts.values()) == 1


def test_json_events_with_nested_fields_keep_their_event_and_timestamp(deployment):
    deployment.kafka.create(deployment.topic, 4)
    deployment.kafka.create(deployment.labels_topic, 3)
    deployment.configure(
        input__format="json",
        input__root="payload.after",
        input__features=["place.x", "place.y"],
        output__include_event=True,
        output__timestamp="event",
    )
    producer, (rows, truth), began = deployment.kafka.producer(), blobs(120), int(time.time() * 1000) - 60_000
    sent = [{"payload": {"after": {"id": n, "place": {"x": x, "y": y}}}} for n, (x, y) in enumerate(rows.tolist())]
    for n, event in enumerate(sent):
        producer.produce(deployment.topic, json.dumps(event), partition=n % 4, timestamp=began + n)
    producer.flush()
    deployment.start()
    deployment.until_caught_up()
    records = sorted(deployment.kafka.read(deployment.labels_topic), key=lambda record: record.timestamp())
    labels = [json.loads(record.value()) for record in records]
    assert [record.timestamp()[1] - began for record in records] == list(range(120))
    assert [record.partition() for record in records] == [n % 4 % 3 for n in range(120)]
    assert [label["event"] for label in labels] == sent
    assert adjusted_rand_score(truth, [label["cluster"] for label in labels]) == 1


def test_nothing_is_written_before_the_first_model_and_the_log_says_why(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send([*events(blobs(12)[0]), b"junk"])
    worker = deployment.start()
    deployment.until(lambda: worker.logged("waiting for 30 events to fit the first model on (12 so far)"))
    assert deployment.kafka.size(deployment.labels_topic) == deployment.kafka.size(deployment.dead_letter_topic) == 0
    deployment.send(events(blobs(18)[0], 12))
    deployment.until_caught_up()
    assert (len(deployment.labels()), deployment.kafka.size(deployment.dead_letter_topic)) == (30, 1)


def test_a_few_events_among_many_tombstones_still_make_a_first_model(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send([None] * 40_000 + events(blobs(30)[0]) + [None] * 40_000)
    deployment.start()
    deployment.until_caught_up()
    assert len(deployment.labels()) == 30


def test_events_in_another_format_are_left_waiting_with_the_likely_cause(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(json.dumps({"features": row}).encode() for row in blobs(100)[0].tolist())
    worker = deployment.start()
    deployment.until(lambda: worker.logged("100 did not decode"))
    assert "JSON" in worker.log and "input.format" in worker.log and "Traceback" not in worker.log
    assert deployment.kafka.size(deployment.dead_letter_topic) == 0
    assert "input.format" in deployment.run("check", expect=2).stdout


def test_check_reports_what_is_needed_and_writes_nothing(deployment):
    deployment.kafka.create(deployment.topic, 2)
    deployment.send([*events(blobs(40)[0]), b"junk"])
    report = deployment.ask("check")
    assert report["ok"] and "40 of the newest 41 decode" in report["checks"][-1]["detail"]
    assert [topic["partitions"] for topic in report["topics"]] == [2, 2, 1]
    assert [name for name in deployment.kafka.topics() if name.startswith(deployment.topic)] == [deployment.topic]
    assert "create_topics is false" in deployment.run("check", "--set=kafka.create_topics=false", expect=1).stdout


async def test_the_worker_runs_in_the_users_loop_and_leaves_no_task_behind(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(90)[0]))
    before, worker = asyncio.all_tasks(), Worker(Config.load(deployment.config_path))
    running = asyncio.create_task(worker.run())
    async with asyncio.timeout(PATIENCE_S):
        while deployment.kafka.size(deployment.labels_topic) < 90 and not running.done():
            await asyncio.sleep(0.05)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert asyncio.all_tasks() == before
    assert deployment.kafka.committed(deployment.group, deployment.topic) == {0: 90}
