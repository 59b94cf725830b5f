"""The reports, and the dashboard's states that a live worker does not readily reach, in Chromium."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.async_api import expect

from stream_cluster.clustering.fit import fit_model, survey_k
from stream_cluster.clustering.model.identity import Change
from stream_cluster.config import ModelConfig
from stream_cluster.config.root import HttpConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.web.report import write_choose_k_report, write_fit_report
from stream_cluster.web.server import serving
from tests.support.browser import MARKUP, browser_page, overflows, picture_of
from tests.support.watching import blobs, new_telemetry, running, successor

PHONE = {"width": 360, "height": 740}


def report_on(rows, path, *, features=None, event_ids=None, survey=None, **options):
    steps = []
    model = fit_model(
        rows, ModelConfig.of(**options), seed=0, features=features, event_ids=event_ids, on_step=steps.append
    )
    write_fit_report(path, title=MARKUP, model=model, rows=rows, steps=steps, survey=survey)
    return model, steps


async def test_a_fit_report_plays_its_iterations_without_a_network(tmp_path):
    rows, path = np.random.default_rng(0).uniform(size=(500, 3)), tmp_path / "fit.html"
    features, ids = FeatureSpec(3, ("age", "$script", MARKUP)), np.full(500, MARKUP, object)
    survey = survey_k(rows, ModelConfig.of(k="auto", k_max=6), seed=0)
    _, steps = report_on(rows, path, features=features, event_ids=ids, survey=survey, k=4, algorithm="kmeans")
    async with browser_page(offline=True, reduced_motion="reduce") as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(path.as_uri())
        await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        profiles = page.get_by_role("region", name="Profiles").locator("article")
        await expect(profiles).to_have_count(4)
        await expect(profiles.first.locator(".traits")).to_contain_text(MARKUP)
        await expect(profiles.first.locator(".examples")).to_contain_text(MARKUP)
        for title in ("SSE", "Centre movement", "Time", "Elbow", "Silhouette"):
            await expect(page.get_by_role("img", name=re.compile(f"^{title}: from"))).to_be_visible()

        finished = await picture_of(page)
        await page.get_by_role("slider").press("Home")
        await page.get_by_role("slider").press("ArrowRight")
        await expect(page.locator(".playback")).to_contain_text(f"Iteration 2 of {len(steps)}")
        assert await picture_of(page) != finished
        await page.get_by_role("button", name="Play the fit").click()
        await expect(page.locator(".playback")).to_contain_text("Finished model")

        await page.set_viewport_size(PHONE)
        await page.reload()
        assert not await overflows(page)
        assert await page.locator("img").count() == 1
        assert {url for url in requested if not url.startswith("data:")} == {path.as_uri()}


async def test_every_kind_of_report_draws(tmp_path):
    path = tmp_path / "report.html"
    async with browser_page(reduced_motion="reduce") as page:
        for rows, options in [
            (blobs(), {"algorithm": "dbscan"}),
            (blobs(), {"algorithm": "gmm", "k": 3}),
            (blobs(dimensions=1), {"k": 3}),
            (np.ones((1, 2)), {"algorithm": "hierarchical", "k": 1}),
            (blobs(dimensions=6), {"algorithm": "hierarchical", "k": 3}),
        ]:
            model, _ = report_on(rows, path, **options)
            await page.goto(path.as_uri())
            await expect(page.locator(".profiles article")).to_have_count(
                len(model.ids) + int(model.shares.sum() < 0.9999)
            )
            await expect(page.locator(".branch")).to_have_count(
                2 * len(model.dendrogram.merges) if model.dendrogram else 0
            )

        survey = survey_k(blobs(), ModelConfig.of(k="auto", k_max=8, scale="none"), seed=0)
        write_choose_k_report(path, title="blobs", survey=survey, algorithm="gmm")
        await page.goto(path.as_uri())
        await expect(page.locator(".tile .value").first).to_have_text("3")
        await expect(page.get_by_role("row").filter(has_text="recommended")).to_contain_text(re.compile("^3"))
        await expect(page.get_by_role("region", name="How many clusters")).to_contain_text(
            "k-means on the same rows, not of gmm"
        )


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with pytest.raises(UsageError, match=r"can't write the report .*No such file"):
        report_on(blobs(), tmp_path / "missing" / "fit.html", k=3)


async def test_the_dashboard_follows_a_worker_through_waiting_an_outage_and_a_restart():
    waiting = new_telemetry()
    waiting.connected, waiting.waiting_for = True, "30 events"
    async with browser_page(tolerated="Failed to load resource", viewport=PHONE, reduced_motion="reduce") as page:
        async with serving(waiting, HttpConfig(port=0)) as url:
            await page.goto(url)
            await expect(page.locator("#wait")).to_contain_text("Waiting for 30 events.")
        await expect(page.locator("#state")).to_have_text("Offline")

        telemetry = running(blobs(clusters=100, dimensions=8), k=100)
        changes = (Change("split", (0,), (0, 100)), Change("merged", (1, 99), (1,)))
        model = successor(telemetry.model, ids=(*range(99), 100), next_id=101, changes=changes, names=((7, "x" * 200),))
        telemetry.model_seen(replace(model, pinned=True), replayed=False)
        async with serving(telemetry, HttpConfig(port=int(url.rpartition(":")[2]))):
            await expect(page.locator("#state")).to_have_text("Labelling")
            await expect(page.locator("#facts")).to_contain_text("pinned")
            await expect(page.locator("#changes p")).to_contain_text(["0split into0100", "199merged into1"])
            await expect(page.locator("#timeline .link")).to_have_count(2)

            await page.get_by_role("searchbox").fill("xxx")
            await page.keyboard.press("Tab")
            await page.keyboard.press("Enter")
            await expect(page.locator(".roster button:focus")).to_have_attribute("aria-pressed", "true")
            await expect(page.locator(".detail h3")).to_have_text("x" * 200)
            assert not await overflows(page)
