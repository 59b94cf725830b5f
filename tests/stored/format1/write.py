"""How this folder was written, by commit 3bab9f4. It imports that commit's modules, and no test runs it.

From a checkout of that commit: `PYTHONPATH=. python write.py models|topic NEW_FOLDER`.
"""

import itertools
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np

from stream_cluster import Config, fit
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features import FeatureSpec
from stream_cluster.local.broker import local_kafka
from stream_cluster.training.api import fit_with
from stream_cluster.training.replay import Replay
from stream_cluster.training.succession import founded, imported, rolled_back, with_name, with_pin
from tests.support.kafka.broker import Judge
from tests.support.formats.codecs import codec_of, decode
from tests.support.workers import Deployment

CENTRES = np.array([[20, 2, 3], [3, 20, -4], [-5, 4, 20], [-60, -50, 9], [20, 10, 3]], float)
NOW = 1_700_000_000.0


def blobs(present, count, seed=0, spread=0.5):
    centres = CENTRES[np.resize(present, count)]
    return np.random.default_rng(seed).normal(centres, spread).round(3)


# Members of every cluster, rows between them, and far ones.
PROBES = np.vstack([blobs([0, 1, 2], 15, 1), blobs([3, 4], 4, 2), blobs([0, 1, 2], 6, 3, 6), [[0, 0, 0], [1e6, -3, 7]]])


def write_json(path, value):
    with path.open("x") as file:
        file.write(json.dumps(value, separators=(",", ":")) + "\n")


def labels_of(model, rows):
    labels = model.predict(rows)
    columns = {name: getattr(labels, name) for name in ("cluster", "distance", "outlier", "probability")}
    return {name: None if column is None else column.tolist() for name, column in columns.items()}


def keep(folder, name, model, rows=PROBES, **extra):
    cells = [[None if np.isnan(cell) else cell for cell in row] for row in rows.tolist()]
    case = {"rows": cells, "labels": labels_of(model, rows), "summary": model.summary(), **extra}
    write_json(folder / f"{name}.json", case)
    model.save(folder / f"{name}.model")


def write_algorithms(folder):
    rows = blobs([0, 1, 2], 90)
    variants = {
        "minibatch-kmeans": {"algorithm": "minibatch-kmeans", "k": 3},
        "kmeans": {"algorithm": "kmeans", "k": 3},
        "dbscan": {"algorithm": "dbscan"},
        **{f"gmm-{each}": {"algorithm": "gmm", "k": 3, "covariance": each} for each in ("full", "diag", "spherical")},
        **{
            f"hierarchical-{each}": {"algorithm": "hierarchical", "k": 3, "linkage": each}
            for each in ("ward", "single", "complete", "average")
        },
    }
    metrics, scales = ("euclidean", "cosine", "manhattan"), ("standard", "log", "none")
    for (name, options), metric, scale in itertools.product(variants.items(), metrics, scales):
        if options.get("linkage") in ("single", "complete") and scale != "standard":
            continue
        try:
            ModelConfig.of(metric=metric, scale=scale, **options)
        except UsageError as error:
            print(f"not valid: {name} {metric} {scale}: {error}")
            continue
        keep(folder, f"{name}-{metric}-{scale}", fit(rows, metric=metric, scale=scale, **options))
    for algorithm in ("minibatch-kmeans", "gmm", "hierarchical"):
        keep(folder, f"auto-k-{algorithm}", fit(rows, k="auto", k_max=6, algorithm=algorithm))
    tailed = blobs([0, 1, 2], 600)
    tailed[:, 2] = np.random.default_rng(0).lognormal(3, 3, 600).round(2)
    tailed[0, 2] = 1e12
    for scale in ("standard", "log"):
        keep(folder, f"long-tail-{scale}", fit(tailed, k=3, scale=scale), tailed[:30])


def write_lineage(folder):
    first = founded(fit(blobs([0, 1, 2], 300), k=3, scale="none"), "0123456789abcdef" * 2)
    named = with_name(with_name(first, 0, "big spenders", NOW), 2, "café ☕", NOW + 1)
    replaced = fit(blobs([0, 1, 3], 300), previous=named)
    joined = fit(blobs([0, 1, 2, 4], 400), k=3, scale="none")
    split = fit(blobs([0, 1, 2, 4], 400), k=4, previous=joined)
    models = {
        "names": named,
        "pinned": with_pin(named, True, NOW + 2),
        "born-died-remembered": replaced,
        "returned": fit(blobs([0, 1, 2], 300), previous=replaced),
        "split": split,
        "merged": fit(blobs([0, 1, 2, 4], 400), k=3, previous=split),
        "rolled-back": rolled_back(replaced, first, NOW + 3),
        "imported": imported(named, fit(blobs([3, 2, 0], 300), k=3), NOW + 4),
    }
    for algorithm in ("minibatch-kmeans", "gmm"):
        settings = ["model.k=3", f"model.algorithm={algorithm}", "refit.every=500", "refit.window=1000"]
        replay = Replay(Config.load(None, settings), FeatureSpec(3), 1000)
        for part in np.split(np.vstack([blobs([0, 1, 2], 1500), blobs([0, 1], 4500, 1)]), 60):
            list(replay.feed(part))
        assert replay.model.identity.resting
        models[f"resting-{algorithm}"] = replay.model
    assert replaced.identity.remembered
    for name, model in models.items():
        keep(folder, f"lineage-{name}", model)


def write_inputs(folder):
    named, hashed = {"features": ["age", "spend", "geo.x"]}, {"categorical": ["plan", "region"]}
    inputs = {
        "named": named,
        "named-missing-mean": named | {"missing": "mean"},
        "vector": {"features": "embedding"},
        "hashed-default-buckets": named | hashed,
        "hashed-8-buckets": named | hashed | {"hash_buckets": 8},
        "hashed-default-buckets-missing-mean": named | hashed | {"missing": "mean"},
        "hashed-8-buckets-missing-mean": named | hashed | {"hash_buckets": 8, "missing": "mean"},
        "hashed-vector": {"features": "embedding", "hash_buckets": 8} | hashed,
    }
    for name, given in inputs.items():
        source, lines = {"format": "json", **given}, []
        for index, row in enumerate(np.vstack([blobs([0, 1, 2], 90), PROBES]).tolist()):
            event = {"id": f"e{index}"}
            if source["features"] == "embedding":
                event["embedding"] = row
            else:
                event |= {"age": row[0], "spend": row[1], "geo": {"x": row[2]}}
            if "categorical" in source:
                plan = "unseen" if index > 110 else ["free", "pro", "équipe"][index % 3]
                event |= {"plan": plan, "region": ["north", 7, True, "south"][index % 4]}
            if "missing" in source and index % 7 == 0:
                event["spend"] = None
            if "missing" in source and index % 11 == 0:
                event.pop("age")
                event.pop("region", None)
            lines.append(json.dumps(event, ensure_ascii=False))
        rows = np.array(decode(codec_of(3, **source), *(line.encode() for line in lines)).rows)
        assert len(rows) == len(lines)
        features = FeatureSpec.of_input(Config(input=source).input, 3)
        ids = [f"e{index}" for index in range(90)]
        model = fit_with(rows[:90], ModelConfig.of(k=3), seed=0, features=features, event_ids=ids)
        keep(folder, f"input-{name}", model, rows[90:], input=source)
        (folder / f"input-{name}.jsonl").write_text("\n".join(lines[90:]) + "\n", encoding="utf-8")


def write_models(folder):
    folder = folder / "models"
    folder.mkdir()
    write_inputs(folder)
    write_lineage(folder)
    write_algorithms(folder)


def write_topic(folder):
    with (
        local_kafka() as broker,
        tempfile.TemporaryDirectory() as scratch,
        closing(Deployment(Judge(broker.bootstrap), "events", Path(scratch))) as deployment,
    ):
        kafka, steps, sent = deployment.kafka, [], []

        def send(rows):
            values = [msgpack.packb({"id": id_, "features": row}) for id_, row in enumerate(rows.tolist(), len(sent))]
            sent.extend(values)
            deployment.send(values)

        def note(step):
            steps.append({"step": step, "end_offset": kafka.size(deployment.models_topic)})
            print(steps[-1], flush=True)

        def command(*arguments):
            deployment.run("models", *arguments)
            note(" ".join(map(str, ("models", *arguments))))

        deployment.configure(refit__every="never", refit__on_drift=False, refit__window=300)
        kafka.create("events")
        send(blobs([0, 1, 2], 300))
        worker = deployment.start()
        deployment.until_caught_up(300)
        note("first model")
        command("name", 1, "big spenders")
        send(blobs([0, 1, 3], 300, 1))
        deployment.until_caught_up()
        command("refit")
        command("pin")
        command("refit")
        command("unpin")
        deployment.configure(model__k=4)
        deployment.until(lambda: any(model.reason == "config" for model in deployment.models().values()))
        note("model.k changed from 3 to 4")
        command("rollback", 2)
        send(blobs([0, 1, 2], 30, 2))
        deployment.until_caught_up()
        assert worker.stop() == 0
        lines = deployment.config_path.read_text().splitlines(keepends=True)
        stored = {
            "config": "".join(line for line in lines if "bootstrap_servers" not in line),
            "topic": deployment.models_topic,
            "records": [
                {
                    "offset": record.offset(),
                    "timestamp": record.timestamp()[1],
                    "key": record.key(),
                    "value": record.value(),
                    "headers": record.headers() or [],
                }
                for record in kafka.read(deployment.models_topic)
            ],
            "steps": steps,
            "history": deployment.ask("models", "list"),
            "events": sent,
            "rows": PROBES.tolist(),
            "labels": [labels_of(model, PROBES) for model in deployment.models().values()],
        }
    with (folder / "models-topic.msgpack").open("xb") as file:
        file.write(msgpack.packb(stored))


if __name__ == "__main__":
    {"models": write_models, "topic": write_topic}[sys.argv[1]](Path(sys.argv[2]))
