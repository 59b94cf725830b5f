"""`input.group` through a worker and the commands."""

import csv
import io
import json

import numpy as np

from stream_cluster import Model
from tests.support.workers import blobs

DEVICES = ["pump", 17, "<b>fan</b>"]


def readings(count, devices=DEVICES):
    rows, _ = blobs(count)
    owners = np.arange(count) // 3 % len(devices)
    pairs = enumerate(zip(owners.tolist(), (rows + 100 * owners[:, None]).tolist(), strict=True))
    return [{"id": id_, "device": devices[owner], "x": x, "y": y} for id_, (owner, (x, y)) in pairs]


def test_check_does_not_count_the_group_as_a_feature(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.configure(input__format="json", input__features=["x", "y"], input__group="device")
    deployment.send(json.dumps(event).encode() for event in readings(9))
    assert "decode, to 2 features" in deployment.run("check").stdout


def test_each_group_gets_clusters_of_its_own_in_one_history(deployment, tmp_path):
    deployment.kafka.create(deployment.topic, 2)
    events = readings(900)
    deployment.configure(input__format="json", input__features=["x", "y"], input__group="device")
    deployment.send(json.dumps(event).encode() for event in [*events, {"id": 900, "x": 1, "y": 1}])
    worker = deployment.start()
    deployment.until_caught_up()

    labels, models = sorted(deployment.labels(json.loads), key=lambda label: label["id"]), deployment.models()
    assert [label["group"] for label in labels] == [event["device"] for event in events]
    assert [label["cluster"] for label in labels] == [
        models[label["model"]].predict(event).cluster[0] for label, event in zip(labels, events, strict=True)
    ]
    assert len({label["cluster"] for label in labels}) == 9
    assert (worker.metric("groups"), worker.metric("groups_past_limit"), worker.metric("dead_letters_total")) == (
        3,
        0,
        1,
    )

    own = sorted({label["cluster"] for label in labels if label["group"] == 17})
    news = json.loads(worker.get("/api/dashboard?group=17"))
    assert sorted(cluster["id"] for cluster in news["scene"]["clusters"]) == own
    assert {event["cluster"] for event in news["events"]} == set(own)

    deployment.run("models", "name", own[0], "idle")
    deployment.run("models", "rollback", 1)
    shown = deployment.ask("models", "show", "--group", 17)
    assert {each["id"]: each["name"] for each in shown["clusters"]} == dict.fromkeys(own) | {own[0]: "idle"}

    deployment.run("models", "export", "-o", saved := tmp_path / "devices.model")
    deployment.run("models", "import", saved)
    assert Model.load(saved).group(17).ids.tolist() == [each["id"] for each in shown["clusters"]]
    (file := tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    predicted = csv.DictReader(io.StringIO(deployment.run("predict", file, "--model", saved).stdout))
    assert [int(row["cluster"]) for row in predicted] == [label["cluster"] for label in labels]
