"""`POST /api/predict`, and the dashboard's single events."""

import json
from contextlib import asynccontextmanager
from io import BytesIO

import aiohttp
import numpy as np
import pytest
from playwright.async_api import expect

from stream_cluster import fit
from stream_cluster.config import InputConfig
from stream_cluster.config.root import HttpConfig
from stream_cluster.features.tables import read_table
from stream_cluster.text.documents import Document
from stream_cluster.web.events import strangest_of
from stream_cluster.web.server import serving
from tests.support.browser import MARKUP, PHONE, browser_page, overflows
from tests.support.texts import TEXTS
from tests.support.watching import blobs, customers, label, new_telemetry, running, successor


@asynccontextmanager
async def asking(telemetry, **source):
    server = serving(telemetry, HttpConfig(port=0), InputConfig(**source))
    async with server as url, aiohttp.ClientSession(url) as client:

        async def ask(body):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            async with client.post("/api/predict", data=BytesIO(data)) as response:
                return response.status, await response.json()

        yield ask


def serving_model(model):
    telemetry = new_telemetry()
    telemetry.model_seen(model, replayed=False)
    return telemetry


async def test_one_event_or_many_get_what_python_gives():
    given, model = customers(), successor(fit(customers(), k=2), names=((0, MARKUP), (1, "=1+1")))
    expected, telemetry = model.predict(given, ["name", "score", "why"]), serving_model(model)
    events = [{"after": event | {"id": index}} for index, event in enumerate(given)]
    async with asking(telemetry, root="after", features=["spend", "joined"], categorical=["plan"]) as ask:
        status, labels = await ask(events * 3)
        assert status == 200
        assert [await ask(events[1]), await ask([events[1]])] == [(200, labels[1]), (200, [labels[1]])]
        telemetry.model_seen(successor(model, names=()), replayed=False)
        assert (await ask(events[1]))[1] == labels[1] | {"model": 3, "name": None}
    assert [(each["id"], each["model"]) for each in labels] == [(index, 2) for index in range(len(given))] * 3
    for key in ("cluster", "distance", "outlier", "name", "score", "why"):
        assert [each[key] for each in labels] == list(getattr(expected, key)) * 3
    assert telemetry.events == 0


async def test_an_array_of_numbers_is_one_event():
    async with asking(running(blobs(), k=3, algorithm="gmm")) as ask:
        (_, bare), (_, [wrapped, short]) = await ask([1, 2]), await ask([{"features": [1, 2]}, [1]])
        assert bare == wrapped
        assert 0 < bare["probability"] <= 1
        assert short == {"error": "'features' has a length of 1, not 2"}
        assert await ask([]) == (200, [])


async def test_each_of_several_bare_texts_gets_its_own_answer():
    async with asking(serving_model(fit(TEXTS, k=3)), text="text") as ask:
        status, answers = await ask([TEXTS[0], None, ""])
    assert (status, ["error" in each for each in answers]) == (200, [False, True, True])


async def test_a_date_in_another_form_is_told_the_right_one():
    async with asking(serving_model(fit(customers(), k=2)), features=["spend", "joined"], categorical=["plan"]) as ask:
        status, answer = await ask(customers()[0] | {"joined": "31/05/2024"})
    assert status == 422
    assert answer["error"].endswith("not a number or a date in ISO 8601, such as 2024-05-31")


async def test_a_label_names_its_group():
    given = [
        {"shop": row // 2 % 2, "spend": event["spend"] * (1 + row // 2 % 2)} for row, event in enumerate(customers())
    ]
    model = fit(given, k=2, group="shop")
    async with asking(serving_model(model), features=["spend"], group="shop") as ask:
        _, answer = await ask({"shop": 1, "spend": 200})
    assert answer["group"] == 1
    assert answer["cluster"] in model.group(1).ids
    assert answer["score"] < 1


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "empty"),
        (b"{", 422, "not valid JSON"),
        (b'"\xff"', 422, "UTF-8"),
        (b"[" * 100_000, 422, "nested"),
        (b"null", 422, "tombstone"),
        (b'{"features": [1, NaN]}', 422, "NaN"),
        (b'{"other": 1}', 422, "no 'features'"),
        (b"{}".ljust(2**20), 422, "no 'features'"),
        (b"{}".ljust(2**20 + 1), 413, "1 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_body_is_told_its_cause(body, status, cause):
    async with asking(running(blobs(), k=3)) as ask:
        found, answer = await ask(body)
    assert (found, list(answer)) == (status, ["error"])
    assert cause in answer["error"]


async def test_before_the_first_model_there_is_no_label():
    async with asking(new_telemetry()) as ask:
        assert await ask({"features": [1]}) == (503, {"error": "there is no model yet"})


def test_the_strangest_events_give_way_when_they_are_old(monkeypatch):
    telemetry = running(blobs(), k=3)
    label(telemetry, np.array([[0, 500.0], [0, 900]]), lambda index: f"far{index}")
    assert [each.id for each in telemetry.strangest.suspects[:2]] == ["far1", "far0"]
    monkeypatch.setattr("time.time", lambda: telemetry.started + 700)
    label(telemetry, blobs(rows=1))
    assert [each.id for each in telemetry.strangest.suspects] == ["e0"]


async def test_the_dashboard_shows_the_strangest_events_and_labels_one_on_request():
    given = customers(free=MARKUP)
    model = successor(fit(given, k=2), names=((0, MARKUP), (1, MARKUP)))
    telemetry = serving_model(model)
    rows = read_table([*given, given[0] | {"spend": -777}], model.features)
    label(telemetry, rows, lambda index: f"{MARKUP}{index}")
    async with serving(telemetry, HttpConfig(port=0)) as url, browser_page("422", viewport=PHONE) as page:
        await page.goto(url)
        first = page.locator("#strangest .labels > li").first
        await expect(first).to_contain_text(f"{MARKUP}400")
        await expect(first.locator(".reasons li").first).to_contain_text("spend \N{MINUS SIGN}777 typical 9")

        answer, box = page.locator("#trial-answer"), page.get_by_role("textbox", name="Try an event")
        await page.get_by_role("button", name="Label it").click()
        await expect(answer.locator("p")).to_contain_text(MARKUP)
        await expect(answer.locator(".tag")).to_contain_text("0.")
        await box.fill(json.dumps(given[0]))
        telemetry.model_seen(successor(model), replayed=False)
        await expect(page.locator("#facts")).to_contain_text("v3")
        await page.get_by_role("button", name="Label it").click()
        await expect(answer.locator(".reasons")).to_contain_text(f"plan {MARKUP}")
        assert not await overflows(page)
        await box.fill('{"spend": 1}')
        await page.get_by_role("button", name="Label it").click()
        await expect(answer).to_have_text("'joined' is absent")


@pytest.mark.parametrize(
    "source", [{}, {"features": "vector", "root": "a.b"}, {"features": ["y", "x"]}, {"group": "device"}], ids=str
)
async def test_the_event_that_the_dashboard_offers_has_the_shape_of_the_topic(source):
    given = [{"x": x, "y": y} | ({"device": "pump"} if "group" in source else {}) for x, y in blobs().tolist()]
    telemetry = serving_model(fit(given, k=3, group=source.get("group")))
    async with (
        serving(telemetry, HttpConfig(port=0), InputConfig(**source)) as url,
        aiohttp.ClientSession(url) as client,
    ):
        example = (await (await client.get("/api/dashboard")).json())["scene"]["example"]
        answer = await (await client.post("/api/predict", json=example)).json()
    assert answer.get("distance") == pytest.approx(0, abs=1e-3), answer


async def test_a_strange_text_is_quoted_and_a_typical_one_offered():
    texts = [*TEXTS, f"Bake the cake {MARKUP}"]
    telemetry = serving_model(model := fit(TEXTS, k=3))
    label(telemetry, read_table(texts, model.features), lambda index: Document(index, texts[index]))
    async with serving(telemetry, HttpConfig(port=0)) as url, browser_page(viewport=PHONE) as page:
        await page.goto(url)
        await expect(page.locator("#strangest q").first).to_have_text(texts[-1])
        await expect(page.locator("#strangest")).not_to_contain_text("missing")
        await page.get_by_role("button", name="Label it").click()
        await expect(page.locator("#trial-answer")).to_contain_text("Its cluster: ")
        telemetry.shows_ids = False
        await expect(page.locator("#strangest q")).to_have_count(0)


@pytest.mark.parametrize("group", [None, "device"])
def test_an_event_in_a_strange_cluster_is_compared_with_an_ordinary_one(group):
    rows = np.vstack([blobs(rows=3000), np.random.default_rng(0).normal([0, 60], 0.7, (60, 2))])
    given = [{"x": x, "y": y} | ({group: "pump"} if group else {}) for x, y in rows.tolist()]
    telemetry = serving_model(model := fit(given, k=4, group=group, scale="none"))
    label(telemetry, read_table(given[-1:], model.features))
    (event,) = strangest_of(model, telemetry.strangest.suspects, None)
    assert (event["score"] > 3, event["outlier"], event["why"][0]["feature"]) == (True, False, "y")
    assert event["why"][0]["typical"] < 10
