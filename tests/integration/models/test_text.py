"""Text through Kafka."""

import re
import tomllib
from pathlib import Path

import msgpack
import polars as pl

from stream_cluster.text import embedder
from stream_cluster.text.network import Network
from tests.support.texts import TEXTS, TRUTH, assert_described

ROOT = Path(__file__).parents[3]


async def test_the_readme_recipe_embeds_each_event_once(deployment, kafka, monkeypatch):
    blocks = re.findall(r"^```toml\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    recipe = tomllib.loads((ROOT / "config/text.toml").read_text())
    assert recipe in map(tomllib.loads, blocks)
    deployment.configure(input__text=recipe["input"]["text"])
    pl.DataFrame({"text": TEXTS}).write_csv(deployment.folder / "tickets.csv")
    deployment.run("send", deployment.folder / "tickets.csv")
    assert "MiniLM" in deployment.run("check").stdout
    deployment.send([msgpack.packb({"id": 0, "text": ""})])

    embedded, call = [], Network.__call__
    monkeypatch.setattr(embedder, "_loaded", {})
    monkeypatch.setattr(Network, "__call__", lambda self, texts: embedded.extend(texts) or call(self, texts))
    async with deployment.embed() as worker:
        await worker.until(deployment.is_caught_up)
    assert sorted(embedded) == sorted(TEXTS)
    labels = deployment.labels()
    assert_described(deployment.ask("models", "show"), [label["cluster"] for label in labels])
    assert deployment.models()[labels[-1]["model"]].predict(TEXTS[-1]).distance[0] == labels[-1]["distance"]
    assert len(kafka.read(deployment.dead_letter_topic)) == 1

    refused = deployment.run("run", "--set=input.embedder=Xenova/all-MiniLM-L6-v2", expect=2)
    assert "is another" in refused.stderr


async def test_texts_describe_the_users_own_vectors(deployment, kafka, monkeypatch):
    monkeypatch.setattr(embedder, "Embedder", None)
    monkeypatch.setattr(embedder, "_loaded", {})
    kafka.create(deployment.topic)
    deployment.configure(input__text="body", input__features="vector")
    deployment.send(
        msgpack.packb({"id": at, "body": text, "vector": [at % 3 + at / 1000, len(subject)]})
        for at, (text, subject) in enumerate(zip(TEXTS, TRUTH, strict=True))
    )
    async with deployment.embed() as worker:
        await worker.until(deployment.is_caught_up)
    assert [each.text for each in worker.telemetry.recent.samples if each.id == "0"] == TEXTS[:1]
    labels = sorted(deployment.labels(), key=lambda label: label["id"])
    assert_described(deployment.ask("models", "show"), [label["cluster"] for label in labels])
