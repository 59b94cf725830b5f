"""The topic, `/api/predict` and `LiveModel` say the same of an event, through an incident and its acceptance."""

import asyncio
from operator import itemgetter

import aiohttp
import msgpack
import pytest

from stream_cluster import LiveModel
from stream_cluster.errors import UsageError
from tests.support.workers import CENTRES, blobs, events

KEYS = ("cluster", "distance", "outlier", "name", "score", "why")


async def test_all_three_agree_and_an_accepted_cluster_is_ordinary(deployment, recwarn):
    deployment.configure(output__fields=["name", "score", "why"], model__k="auto")
    live = LiveModel(deployment.config())
    entering = asyncio.create_task(live.__aenter__())  # Before there is a topic.
    deployment.kafka.create(deployment.topic, 1)
    deployment.send(events(blobs(3000)[0]))
    incident = blobs(800, [*CENTRES, [70, -70]], seed=1)[0]
    async with deployment.embed() as worker, aiohttp.ClientSession() as client:
        await worker.until(deployment.is_caught_up)
        await entering
        deployment.send(events(incident, 3000))
        await worker.until(lambda: deployment.is_caught_up() and not live.predict(incident[3:4]).outlier[0])
        newborn = int(live.predict(incident[3:4]).cluster[0])
        assert all(label["score"] > 3 for label in deployment.labels()[3003::4])
        await asyncio.to_thread(deployment.ask, "models", "pin")
        await worker.until(lambda: live.model.pinned)
        async with LiveModel(deployment.config()) as brief:  # It ends before it has begun to follow.
            assert brief.model.pinned
        assert not [each for each in recwarn if "never awaited" in str(each.message)]
        assert newborn in [each["id"] for each in live.model.summary()["clusters"] if each["on_probation"]]

        await asyncio.to_thread(deployment.run, "models", "accept", newborn)
        await asyncio.to_thread(deployment.run, "models", "name", newborn, "=1+1")
        await worker.until(lambda: live.model.reason == worker.telemetry.model.reason == "name")
        values = events(incident[:40], 4000)
        deployment.send(values)
        await worker.until(deployment.is_caught_up)
        given = list(map(msgpack.unpackb, values))
        async with client.post(f"{worker.worker.url}/api/predict", json=given) as response:
            answers = await response.json()
        written, predicted = deployment.labels()[-40:], live.predict(given)
        await live.__aexit__()
        worker.telemetry.asked_at = float("inf")  # While requests come, blocks are labelled in slices.
        deployment.send(events(blobs(3000)[0], 5000))
        await worker.until(deployment.is_caught_up)

    assert list(map(itemgetter("id", "model", *KEYS), written)) == list(map(itemgetter("id", "model", *KEYS), answers))
    assert {key: [label[key] for label in written] for key in KEYS} == {
        key: list(getattr(predicted, key)) for key in KEYS
    }
    assert {label["name"] for label in written[3::4]} == {"=1+1"}
    assert sorted(label["score"] for label in written[3::4])[5] < 1
    assert [label["id"] for label in deployment.labels()] == [*range(3800), *range(4000, 4040), *range(5000, 8000)]
    with pytest.raises(UsageError, match="inside `async with`"):
        live.predict(given)
