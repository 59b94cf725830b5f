"""The dashboard in a browser, in the states that a live worker does not readily reach."""

import asyncio
import re
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import combinations

import numpy as np
from playwright.async_api import expect

from stream_cluster import fit
from stream_cluster.clustering.model.identity import Change, Dormant
from stream_cluster.config.root import HttpConfig
from stream_cluster.training.refit.jobs import RefitOutcome
from stream_cluster.web.server import serving
from tests.support.browser import PHONE, browser_page, overflows, picture_of
from tests.support.watching import blobs, new_telemetry, running, successor


@asynccontextmanager
async def dashboard_of(telemetry, **options):
    async with serving(telemetry, HttpConfig(port=0)) as url, browser_page(**options) as page:
        await page.goto(url)
        await expect(page.locator(".marker").first).to_be_visible()
        yield page


def tile(page, name):
    return page.locator(".tile").filter(has_text=name).locator(".value")


async def boxes_of(locator):
    return await locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


async def test_the_dashboard_follows_a_worker_through_waiting_an_outage_and_a_restart():
    waiting = new_telemetry()
    waiting.connected, waiting.waiting_for = True, "30 events"
    async with browser_page(tolerated="Failed to load resource", viewport=PHONE, reduced_motion="reduce") as page:
        async with serving(waiting, HttpConfig(port=0)) as url:
            await page.goto(url)
            await expect(page.locator("#wait")).to_contain_text("Waiting for 30 events.")
        await expect(page.locator("#state")).to_have_text("Offline")
        await expect(tile(page, "Memory")).to_have_text("\N{EN DASH}")
        await expect(page.locator("#vitals")).to_have_css("opacity", "0.6")

        telemetry = running(blobs(clusters=100, dimensions=8), k=100)
        changes = (Change("split", (0,), (0, 100)), Change("merged", (1, 99), (1,)))
        model = successor(telemetry.model, ids=(*range(99), 100), next_id=101, changes=changes, names=((7, "x" * 200),))
        telemetry.model_seen(replace(model, pinned=True), replayed=False)
        async with serving(telemetry, HttpConfig(port=int(url.rpartition(":")[2]))):
            await expect(page.locator("#state")).to_have_text("Labelling")
            await expect(page.locator("#facts")).to_contain_text("pinned")
            await expect(page.locator("#changes p")).to_contain_text(["0split into0100", "199merged into1"])
            await expect(page.locator("#timeline .link")).to_have_count(2)

            await page.get_by_role("searchbox").fill("Cluster 12")
            await expect(page.locator(".roster strong")).to_have_text(["Cluster 12"])
            await page.get_by_role("searchbox").fill("xxx")
            await page.keyboard.press("Tab")
            await page.keyboard.press("Enter")
            await expect(page.locator(".roster button:focus")).to_have_attribute("aria-pressed", "true")
            await expect(page.locator(".detail h3")).to_have_text("x" * 200)
            assert not await overflows(page)


async def test_trouble_is_on_the_first_screen_of_a_phone():
    telemetry = running(blobs(), k=3)
    dormant = (Dormant(id=2, since=time.time(), events=0, share=0.3),)
    lopsided = replace(successor(telemetry.model, dormant=dormant), shares=np.array([0.99, 0.01, 0]))
    telemetry.model_seen(lopsided, replayed=False)
    async with dashboard_of(telemetry, viewport=PHONE) as page:
        state, bad = page.locator("#state"), page.locator('.notice[data-tone="bad"]')
        await expect(tile(page, "Lag")).to_have_text("\N{EN DASH}")
        await expect(page.locator(".roster button").last).to_contain_text("dormant")

        await expect(state).to_have_text("Poor model")

        await page.get_by_role("button", name="Pause view").click()
        await expect(state).to_have_text("Paused")
        await expect(state).to_have_attribute("data-tone", "calm")
        await page.get_by_role("button", name="Resume view").click()

        telemetry.lag, telemetry.config_invalid = {0: 0}, True
        telemetry.dead_lettered("wrong_length", 5600)
        telemetry.refit_finished(RefitOutcome.failed("schedule", "it hung"))
        await expect(state).to_have_text("Rejecting events")
        await expect(bad).to_contain_text(["config file is invalid", "5,600 dead letters", "it hung"])
        await expect(tile(page, "Lag")).to_have_text("0")
        assert all(box["bottom"] < PHONE["height"] for box in await boxes_of(bad))
        assert not await overflows(page)

        telemetry.config_invalid = telemetry.connected = False
        await expect(state).to_have_text("No Kafka")
        await expect(tile(page, "Lag")).to_have_text("\N{EN DASH}")
        await expect(page.locator("#notices")).not_to_contain_text("config")


async def test_a_click_that_spans_a_refit_is_not_lost():
    telemetry = running(blobs(), k=3)
    async with dashboard_of(telemetry) as page:
        # The next poll is held back, so that its answer comes while the button is down.
        polls = asyncio.Queue()
        await page.route(re.compile("api/dashboard"), lambda route: polls.put_nowait(route), times=1)
        poll = await polls.get()
        telemetry.model_seen(successor(telemetry.model, names=((1, "regulars"),)), replayed=False)
        news = await poll.fetch()
        await page.locator(".roster button").nth(1).hover()
        await page.mouse.down()
        await poll.fulfill(response=news)
        await asyncio.sleep(0.3)
        await page.mouse.up()
        await expect(page.locator('.roster [aria-pressed="true"]')).to_contain_text("regulars")
        await expect(page.locator('.means [aria-pressed="true"]')).to_contain_text("regulars")


async def test_the_map_frames_the_bulk_and_its_markers_can_each_be_picked():
    rows = blobs(clusters=14)
    telemetry = running(rows, k=14)
    with_a_far_centre = fit(np.vstack([rows, rows[::14] + np.array([1500, 0])]), k=15, scale="none")
    names = tuple((cluster, f"the people of cluster {cluster}") for cluster in range(15))
    telemetry.model_seen(successor(with_a_far_centre, names=names), replayed=False)
    async with dashboard_of(telemetry, reduced_motion="reduce") as page:
        await expect(page.locator(".marker")).to_have_count(15)
        await expect(page.locator(".marker.beyond")).to_have_count(1)
        lefts = [box["left"] for box in await boxes_of(page.locator(".marker:not(.beyond)"))]
        assert max(lefts) - min(lefts) > 0.6 * (await page.locator("canvas").bounding_box())["width"]
        assert await page.locator(".caption:visible").count() >= 5
        for one, other in combinations(await boxes_of(page.locator(".marker, .caption:visible")), 2):
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            assert min(across, min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])) <= 0

        for cluster in (14, 0, 7):
            await page.locator(".marker").get_by_text(str(cluster), exact=True).click()
            await expect(page.locator(".detail h3")).to_have_text(names[cluster][1])
            row, listed = (await boxes_of(page.locator('.roster, .roster [aria-pressed="true"]')))[::-1]
            assert listed["top"] - 1 <= row["top"] < row["bottom"] <= listed["bottom"] + 1

        whole = await picture_of(page)
        await page.locator("canvas").hover(position={"x": 300, "y": 60})
        await page.mouse.wheel(0, -200)
        await expect(page.locator(".marker")).not_to_have_count(15)
        await page.get_by_role("button", name="Reset the zoom").click()
        assert await picture_of(page) == whole


async def test_clusters_with_the_same_trait_have_different_captions():
    async with dashboard_of(running(blobs(clusters=4, dimensions=1), k=4), reduced_motion="reduce") as page:
        await expect(page.locator(".caption:visible")).to_have_count(4)
        assert len(set(await page.locator(".caption").all_text_contents())) == 4
