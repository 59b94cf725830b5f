"""Table mode on a real broker."""

import asyncio
import json
import re
import tomllib
from collections import Counter
from functools import partial
from pathlib import Path

import msgpack
import numpy as np
import polars as pl
import pytest

from stream_cluster import fit
from stream_cluster.admin.check import Checker
from stream_cluster.admin.models import import_model, read_moves, request_refit
from stream_cluster.admin.retry import _Retry, retry_dead_letters
from stream_cluster.kafka.admin import permissions
from stream_cluster.worker.table.changelog import Changelog
from stream_cluster.worker.table.mode import with_mode
from stream_cluster.worker.table.session import TableSession
from tests.support.changes import Table, latest, replayed
from tests.support.workers import CENTRES, blobs

RECIPE = Path(__file__).parents[3] / "config/segments.toml"
ROWS = dict(enumerate(blobs(300, spread=1)[0].tolist()))
OTHER_MODEL = partial(fit, blobs(300, CENTRES + np.array([[0, 0], [0, 0], [-3, -6]]), spread=1)[0], k=3)


def is_at_rest(worker, table):
    return worker.telemetry.relabelling is None and table.is_current()


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
async def test_each_keys_label_follows_its_row_and_the_model(deployment, delivery):
    deployment.configure(output__delivery=delivery)
    kafka, table = deployment.kafka, Table(deployment)
    table.put([*ROWS.items(), *[(0, [0.0, 0.1 * step]) for step in range(-10, 10)] * 50])
    async with deployment.embed() as worker:
        await worker.until(lambda: is_at_rest(worker, table))
        assert deployment.models()[1].rows == 300
        assert deployment.models()[1].shares == pytest.approx([1 / 3] * 3, abs=0.02)
        before, written = table.clusters(), len(table.moves())
        table.put({3: CENTRES[1], 4: None, 5: [None, 1], 6: ROWS[6]})
        await worker.until(table.is_current)
        moves = {key: (move["id"], move["from"], move["to"], move["cause"]) for key, move in table.moves()}
        assert len(table.moves()) == written + 3
        assert moves[b"3"] == (3, before[b"3"], before[b"1"], "event")
        assert [moves[b"4"], moves[b"5"]] == [(4, before[b"4"], None, "event"), (5, before[b"5"], None, "event")]

        await worker.until(deployment.is_caught_up)
        before, labels = table.clusters(), len(kafka.read(deployment.labels_topic))
        model = await deployment.call(import_model, OTHER_MODEL())
        await worker.until(lambda: worker.telemetry.moved_by(model.version, 1) and is_at_rest(worker, table))
        assert worker.telemetry.keys == 298
    moved = Counter((before[key], to) for key, to in table.clusters().items() if to != before[key])
    assert 5 < moved.total() == len(kafka.read(deployment.labels_topic)) - labels < 298
    assert moved.total() == sum((move["cause"], move["model"]) == ("model", 2) for _, move in table.moves())
    told = (await deployment.call(read_moves)).summary(2)
    assert {(each["from"], each["to"]): each["keys"] for each in told["between"]} == moved
    assert replayed(table.moves())[1] == 0
    assert len(kafka.read(deployment.dead_letter_topic)) == 1

    sizes = [len(kafka.read(topic)) for topic in (deployment.labels_topic, table.moves_topic)]
    async with deployment.embed() as worker:
        await worker.until(lambda: worker.telemetry.keys and is_at_rest(worker, table))
    assert sizes == [len(kafka.read(topic)) for topic in (deployment.labels_topic, table.moves_topic)]


async def test_labels_that_a_frozen_worker_wrote_late_are_put_right(deployment):
    kafka, table = deployment.kafka, Table(deployment, partitions=1)
    table.put(ROWS)
    async with deployment.embed() as worker:
        await worker.until(lambda: is_at_rest(worker, table))
        stale = latest(kafka.read(deployment.labels_topic), bytes)
        table.put({0: None, 1: CENTRES[2]})
        await worker.until(table.is_current)
        producer = kafka.producer()
        for key, value in {b"0": stale[b"0"], b"1": stale[b"1"], b"2": None, b"gone": stale[b"3"]}.items():
            producer.produce(deployment.labels_topic, value, key)
        move = {"id": 4, "from": table.clusters()[b"4"], "to": 99, "cause": "model", "model": 1}
        producer.produce(table.moves_topic, msgpack.packb(move), b"4")
        producer.flush()
        await worker.until(table.is_current)
    assert dict(table.moves())[b"gone"]["cause"] == "event"


async def test_a_table_has_groups_and_the_labels_further_fields(deployment):
    deployment.configure(input__group="shop", output__fields=["name", "score", "why"])
    table, producer = Table(deployment, partitions=1), deployment.kafka.producer()
    for id_, row in ROWS.items():
        value = {"id": id_, "shop": "ab"[id_ % 2], "features": [row[0] + 50 * (id_ % 2), row[1]]}
        producer.produce(deployment.topic, msgpack.packb(value), b"%d" % id_)
    producer.flush()
    for _ in range(2):
        async with deployment.embed() as worker:
            await worker.until(lambda: worker.telemetry.keys == 300 and worker.telemetry.relabelling is None)
            assert (await deployment.call(request_refit, 60)).version is None
    labels = deployment.labels()
    assert len(labels) == len(table.moves()) == 300
    assert (
        len({label["cluster"] for label in labels}) == len({(each["group"], each["cluster"]) for each in labels}) == 6
    )
    assert all({"name", "score", "why"} <= label.keys() for label in labels)


async def test_a_compacted_input_that_was_labelled_as_events_becomes_a_table(deployment):
    table = Table(deployment)
    table.put([*ROWS.items(), (0, [None, 0])])
    deployment.configure(output__moves_topic=None)
    async with deployment.embed("input.mode=events") as worker:
        await worker.until(deployment.is_caught_up)
    assert b"0" in table.clusters()
    report = await deployment.call(lambda client, config: Checker(client, config).run())
    assert "cleanup.policy=compact" in next(each.detail for each in report.findings if each.status == "warning")
    async with deployment.embed() as worker:
        await worker.until(lambda: table.clusters().keys() == {b"%d" % id_ for id_ in table.rows})


async def table_with_a_letter_that_now_decodes(deployment):
    deployment.configure(output__delivery="exactly-once")
    table = Table(deployment)
    table.put([*ROWS.items(), (1, [None, 5.0]), (2, [None, 0]), (2, None)])
    async with deployment.embed() as worker:
        await worker.until(lambda: deployment.is_caught_up() and is_at_rest(worker, table))
    deployment.configure(input__missing="mean")
    table.rows[1] = [5.0, 5.0]
    return table


@pytest.mark.parametrize("worker_comes", ["never", "first", "just before the retry writes"])
async def test_a_retried_row_moves_once(deployment, monkeypatch, worker_comes):
    table, write = await table_with_a_letter_that_now_decodes(deployment), _Retry._write
    labels = len(deployment.kafka.read(deployment.labels_topic))

    async def run_worker():
        async with deployment.embed() as worker:
            await worker.until(table.is_current)

    async def write_late(*arguments):
        monkeypatch.undo()
        await run_worker()
        await write(*arguments)

    if worker_comes == "first":
        await run_worker()
    elif worker_comes != "never":
        monkeypatch.setattr(_Retry, "_write", write_late)
    assert await deployment.call(retry_dead_letters) == (1, [])
    assert table.is_current()
    assert replayed(table.moves())[1] == 0
    assert len(deployment.kafka.read(deployment.labels_topic)) == labels + 1


async def test_a_worker_gives_way_to_a_retry_that_came_during_its_first_check(deployment, monkeypatch):
    table, sweep, retried = await table_with_a_letter_that_now_decodes(deployment), TableSession._sweep, []

    async def sweep_late(*arguments):
        if not retried:
            retried.append(await deployment.call(retry_dead_letters))
        await sweep(*arguments)
        retried.append("swept")

    monkeypatch.setattr(TableSession, "_sweep", sweep_late)
    monkeypatch.setattr(Changelog, "watch", lambda *_: asyncio.Future())
    async with deployment.embed() as worker:
        await worker.until(lambda: "swept" in retried)
    assert retried[0] == (1, [])
    assert table.is_current()
    assert replayed(table.moves())[1] == 0


async def test_an_input_that_expires_is_pointed_out_and_a_row_needs_a_key(deployment):
    deployment.configure(input__mode="table")
    table = Table(deployment, cleanup_policy="delete")
    table.put(ROWS)
    deployment.send([msgpack.packb({"id": 1, "features": [0, 0]})])
    report = await deployment.call(lambda client, config: Checker(client, config).run())
    assert "expire (retention.ms=" in next(each.detail for each in report.findings if each.check == "input topic")
    async with deployment.embed() as worker:
        await worker.until(lambda: deployment.is_caught_up() and table.is_current())
    [letter] = deployment.kafka.read(deployment.dead_letter_topic)
    assert b"no key" in dict(letter.headers())["__connect.errors.exception.message"]


async def test_the_recipe_runs_as_written(deployment):
    recipe = tomllib.loads(RECIPE.read_text())
    settings = {f"{table}__{key}": value for table in recipe for key, value in recipe[table].items()}
    deployment.configure(
        **settings | {"input__topic": deployment.topic, "output__moves_topic": f"{deployment.topic}.moves"}
    )
    rows = blobs(400, 10 * np.eye(4)[:, :3])[0]
    lines = (f"c{id_},{income},{recency},{spend}\n" for id_, (income, recency, spend) in enumerate(rows))
    (file := deployment.folder / "customers.csv").write_text("id,income,recency,spend\n" + "".join(lines))
    await asyncio.to_thread(deployment.run, "send", file)
    async with deployment.embed() as worker:
        await worker.until(lambda: worker.telemetry.keys == 400 and worker.telemetry.relabelling is None)
        await deployment.call(import_model, fit(pl.read_csv(file).drop("id"), k=1))
        await worker.until(lambda: worker.telemetry.moved_by(2, 1))
    labels = latest(deployment.kafka.read(deployment.labels_topic), json.loads)
    assert all(label["id"] == key.decode() for key, label in labels.items())
    assert len({label["cluster"] for label in labels.values()}) == 1
    assert re.search(r"moved [34]00 keys \(100 from \d to \d", deployment.run("models", "list").stdout)


async def test_without_the_right_to_read_the_labels_a_compacted_input_stays_events(deployment, monkeypatch):
    deployment.kafka.create(deployment.topic, cleanup_policy="compact")
    monkeypatch.setattr(permissions, "on_topic", lambda *_: asyncio.sleep(0, {"Write", "DescribeConfigs"}))
    config, advice = await deployment.call(with_mode)
    assert config.input.mode == "events"
    assert f"Read on {deployment.labels_topic}" in advice
    assert (await deployment.call(with_mode, overrides=["input.mode=table"]))[0].input.mode == "table"
