"""Refits, the `models` commands and the models topic, on a running worker."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import msgpack
import numpy as np
import psutil
import pytest

from stream_cluster import Config, Model, fit
from stream_cluster.admin import models as admin
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.training.ids import operator_actions
from stream_cluster.worker.models import log
from tests.support.workers import CENTRES, COMMAND, blobs, events, nearest

FOUR = np.array([[0.0, 0.0], [20.0, 20.0], [40.0, 0.0], [43.0, 3.0]])


def pipeline(deployment, rows=None, *overrides):
    """A worker that has labelled the rows."""
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(300)[0] if rows is None else rows))
    worker = deployment.start(*overrides)
    deployment.until_caught_up()
    return worker


def current(deployment):
    models = deployment.models()
    return models[max(models)]


def fit_process(worker):
    (child,) = psutil.Process(worker.process.pid).children()
    return child


def label_more(deployment, rows):
    deployment.send(events(rows))
    deployment.until_caught_up()
    return deployment.labels()[-len(rows) :]


def test_saving_the_config_retrains_a_broken_one_stops_nothing_and_a_restart_keeps_all(deployment):
    deployment.configure(refit__every="never", refit__on_drift=False)  # So that the versions don't depend on time.
    worker = pipeline(deployment, blobs(400, FOUR)[0])
    first = current(deployment)
    deployment.config_path.write_text("[model\nk = 4")
    deployment.until(lambda: worker.logged("the config file is invalid"))
    assert {label["model"] for label in label_more(deployment, blobs(8, FOUR)[0])} == {1}

    deployment.configure(model__k=4, output__include_event=True)
    second = deployment.until(lambda: deployment.models().get(2))
    assert (second.reason, sorted(second.ids)) == ("config", [0, 1, 2, 3])
    assert nearest(second, FOUR[:2]).tolist() == nearest(first, FOUR[:2]).tolist()
    assert worker.logged("needs a restart")[0]["keys"] == ["output.include_event"]
    assert [change["kind"] for change in deployment.ask("models", "show")["changes"]] == ["split"]

    assert worker.stop() == 0
    worker = deployment.start()
    assert deployment.until(lambda: worker.logged("rebuilt the window"))[0]["rows"] == 408
    assert {label["model"] for label in label_more(deployment, blobs(8, FOUR)[0])} == {2}


def test_a_configmaps_symlink_swap_retrains(deployment):
    folder, text = deployment.folder, deployment.config_path.read_text()
    for name, k in (("..old", 3), ("..new", 2)):
        (folder / name).mkdir()
        (folder / name / "config").write_text(text.replace("model.k = 3", f"model.k = {k}"))
        (folder / f"{name}-link").symlink_to(name)
    (folder / "..old-link").replace(folder / "..data")
    deployment.config_path.unlink()
    deployment.config_path.symlink_to("..data/config")
    pipeline(deployment)
    (folder / "..new-link").replace(folder / "..data")
    assert len(deployment.until(lambda: deployment.models().get(2)).ids) == 2


def test_a_new_cluster_gets_a_new_id_and_the_others_keep_theirs(deployment):
    pipeline(deployment, blobs(3000)[0])
    before, moved = nearest(current(deployment), CENTRES).tolist(), np.array([*CENTRES[:2], [60, 60]])
    deployment.send(events(blobs(1500, moved)[0]))
    deployment.until(lambda: nearest(current(deployment), moved).tolist() == [*before[:2], 3])
    labels = label_more(deployment, moved)
    assert [(label["cluster"], label["outlier"]) for label in labels] == [(id_, False) for id_ in [*before[:2], 3]]


def test_a_rollback_holds_against_a_refit_that_was_already_running(deployment):
    worker = pipeline(deployment)
    fitter = fit_process(worker)
    fitter.suspend()
    deployment.configure(model__k=2)
    deployment.until(lambda: worker.logged("applied a change"))
    assert {label["model"] for label in label_more(deployment, CENTRES)} == {1}  # A fit that hangs stops no label.
    deployment.run("models", "rollback", 1)
    fitter.resume()
    deployment.until(lambda: worker.logged("another model was published"))
    history = deployment.ask("models", "list")
    assert [(model["version"], model["pinned"], len(model["clusters"])) for model in history] == [
        (1, False, 3),
        (2, True, 3),
    ]
    assert "pinned" in deployment.ask("models", "refit")["verdict"]
    deployment.run("models", "unpin")
    assert len(deployment.until(lambda: deployment.models().get(4)).ids) == 2


def test_a_fit_that_crashes_is_logged_and_the_next_one_works(deployment):
    worker = pipeline(deployment)
    fitter = fit_process(worker)
    fitter.suspend()
    deployment.configure(model__k=2)
    deployment.until(lambda: worker.logged("applied a change"))
    label_more(deployment, CENTRES)
    fitter.kill()
    deployment.until(lambda: worker.logged("a refit failed"))
    assert len(deployment.until(lambda: deployment.models().get(2)).ids) == 2
    fitter = fit_process(worker)
    worker.stop(signal.SIGKILL)
    deployment.until(lambda: not fitter.is_running() or fitter.status() == psutil.STATUS_ZOMBIE, 10)


def test_an_imported_model_labels_the_stream_as_predict_labels_the_file(deployment):
    rows, table, path = blobs(90)[0] * [1, 1000], deployment.folder / "rows.csv", deployment.folder / "fitted.model"
    np.savetxt(table, rows, delimiter=",", header="age,income", comments="")
    deployment.configure(input__features=["income", "age"], input__missing="mean")
    deployment.run("fit", table, "-o", path, "--set=input.features=age,income", "--set=input.missing=reject")
    deployment.kafka.create(deployment.topic)
    assert "height" in deployment.run("models", "import", path, "--set=input.features=age,height", expect=2).stderr
    deployment.run("models", "import", path)
    deployment.run("models", "name", 1, "big \x1b[31mspenders")
    sent = [{"income": income, "age": age} for age, income in rows.tolist()]
    deployment.send(map(msgpack.packb, [*sent, {"age": 5}]))
    deployment.start()
    deployment.until_caught_up()
    expected = Model.load(path).predict([*rows, [5, rows[:, 1].mean()]]).cluster.tolist()
    assert [label["cluster"] for label in deployment.labels()] == expected
    assert "big \\x1b[31mspenders" in deployment.run("models", "show").stdout
    deployment.run("models", "export", 1, "-o", path)
    assert Model.load(path).to_bytes() == deployment.models()[1].to_bytes()
    other = deployment.start("input.features=age,height")
    assert other.exit_code() == 2 and "another `name`" in other.log


async def test_a_rollback_publishes_no_examples_against_the_config_and_an_export_spares_that(deployment):
    deployment.kafka.create(deployment.topic)
    assert all((await deployment.call(admin.import_model, fit(blobs(90)[0], k=3))).examples)
    deployment.configure(model__examples=0)
    deployment.run("models", "rollback", 1)
    assert not any(deployment.models()[2].examples)
    assert "would overwrite" in deployment.run("models", "export", "-o", deployment.config_path, expect=2).stderr


def test_list_follows_new_models(deployment):
    pipeline(deployment)
    command = [*COMMAND, "models", "list", "--follow", "--json", "--config", deployment.config_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        first = json.loads(follower.stdout.readline())
        deployment.run("models", "pin")
        second = json.loads(follower.stdout.readline())
        follower.terminate()
    assert (first["pinned"], second["pinned"], follower.returncode) == (False, True, 0)
    assert "holds 1 to 2" in deployment.run("models", "show", 9, expect=2).stderr


def test_corrupt_and_foreign_records_in_the_models_topic_harm_nothing(deployment):
    worker, producer = pipeline(deployment), deployment.kafka.producer()
    own = current(deployment).to_bytes()
    foreign = operator_actions.with_lineage(replace(fit(blobs(90)[0], k=2), version=50), "elsewhere").to_bytes()
    for value in (
        None,
        b"",
        b"\xc1",
        own[:-9],
        own,
        foreign,
        msgpack.packb({"format": 1, "version": 99}),
        os.urandom(999),
    ):
        for key in (b"model", b"notice", None):
            producer.produce(deployment.models_topic, value, key)
    producer.flush()
    assert deployment.ask("models", "pin")["version"] == 2
    assert {label["model"] for label in label_more(deployment, CENTRES)} == {2}
    assert worker.logged("ignored a record")


def test_a_lost_models_topic_stops_the_worker_until_the_user_decides(deployment):
    deployment.configure(refit__every="never", refit__on_drift=False)
    worker, backup = pipeline(deployment), deployment.folder / "backup.model"
    deployment.run("models", "export", "-o", backup)
    deployment.configure(model__k=4)
    deployment.until(lambda: deployment.models().get(2))
    label_more(deployment, CENTRES)
    assert "was not lost" in deployment.run("models", "refit", "--fresh", expect=2).stderr
    deployment.kafka.delete(deployment.models_topic)
    for each in (worker, None):
        each = each or deployment.start()
        assert each.exit_code() == 1 and "was lost" in each.log and "--fresh" in each.log

    assert deployment.ask("models", "import", backup)["version"] == 3
    assert (sorted(current(deployment).ids), current(deployment).identity.next_id) == ([0, 1, 2], 4)
    deployment.kafka.delete(deployment.models_topic)
    deployment.until(lambda: deployment.models_topic not in deployment.kafka.topics())
    deployment.run("models", "refit", "--fresh")
    deployment.start()
    assert {label["model"] for label in label_more(deployment, blobs(90)[0])} == {1}


@pytest.mark.parametrize(("partitions", "settings", "cause"), [(2, {}, "one partition"), (1, {}, "retention.ms=-1")])
def test_a_models_topic_that_would_lose_models_is_refused(deployment, partitions, settings, cause):
    deployment.kafka.create(deployment.topic)
    deployment.kafka.create(deployment.models_topic, partitions, **settings)
    worker = deployment.start()
    assert worker.exit_code() == 2 and cause in worker.log


async def test_the_topic_is_trimmed_to_the_newest_models(deployment, monkeypatch):
    monkeypatch.setattr(log, "KEPT_MODELS", 5)
    config = Config.load(deployment.config_path)
    with KafkaClient(config.kafka) as cluster:
        await admin.import_model(cluster, config, fit(blobs(90)[0], k=3))
        models = await admin.read_models(cluster, config)
        for _ in range(7):
            assert await models.publish(operator_actions.with_pin(models.current, True, 0))
        await models.trim()
        assert (await admin.find_model(cluster, config, None)).version == 8
    assert sorted(deployment.models()) == [4, 5, 6, 7, 8]
