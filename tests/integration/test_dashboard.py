"""The dashboard in Chromium, against workers that label a real topic."""

import asyncio
import re

import msgpack
from playwright.async_api import expect

from tests.support.browser import MARKUP, browser_page, picture_of
from tests.support.workers import blobs


def marked_events(count, seed):
    rows, _ = blobs(count, seed=seed)
    return [msgpack.packb({"id": f"{MARKUP}{index}", "features": row}) for index, row in enumerate(rows.tolist())]


async def open_dashboard(page, deployment):
    worker = deployment.start()
    await asyncio.to_thread(deployment.until, lambda: worker.logged("serving the dashboard"))
    await page.goto(worker.url)


async def point_at_an_event(page):
    """Sweep the pointer over the map until its tooltip tells of an event."""
    canvas = page.locator("canvas")
    box = await canvas.bounding_box()
    for step in [*range(0, int(box["width"]), 10)] * 3:
        # From the map's own corner, as a warning that comes late moves it down the page.
        await canvas.hover(position={"x": step, "y": 0.75 * box["height"]}, force=True)
        if "<img" in await page.locator(".tooltip").text_content():
            return


async def test_the_dashboard_of_any_worker_updates_and_shows_markup_as_text(kafka, deployment):
    kafka.create(deployment.topic, partitions=2)
    deployment.configure(refit__every="never")
    async with browser_page(reduced_motion="reduce") as page:
        await open_dashboard(page, deployment)
        await expect(page.locator("#wait")).to_contain_text("Waiting for")

        deployment.send(marked_events(90, seed=0))
        await expect(page.locator("#vitals")).to_contain_text("90 labelled")
        await expect(page.locator("#state")).to_have_text("Labelling")
        await expect(page.locator("#wait")).to_be_hidden()
        await expect(page.locator(".roster button")).to_have_count(3)
        await expect(page.locator("#timeline .lane")).to_have_count(3)
        await expect(page.locator("#refits tbody tr").last).to_contain_text(re.compile("first.*v1"))
        await expect(page.locator(".examples li").first).to_contain_text(MARKUP)
        before = await picture_of(page)

        deployment.send([*marked_events(150, seed=1), b"\xc1", b"\xc1"])
        await expect(page.locator("#vitals")).to_contain_text("240 labelled")
        await expect(page.locator(".causes .number")).to_have_text("2")
        await expect(page.get_by_role("img", name="240 points around 3 cluster centres")).to_be_visible()
        assert await picture_of(page) != before
        await point_at_an_event(page)
        await expect(page.locator(".tooltip")).to_contain_text(MARKUP)

        await asyncio.to_thread(deployment.run, "models", "name", 1, MARKUP)
        await page.locator(".roster").get_by_role("button", name=MARKUP).click()
        await expect(page.locator(".detail h3")).to_have_text(MARKUP)
        assert await page.locator("main img").count() == 0

        # A worker that joins later has the names, the lineage and the refits from the models topic.
        await open_dashboard(page, deployment)
        await expect(page.locator(".roster").get_by_role("button", name=MARKUP)).to_be_visible()
        await expect(page.locator("#changes li").last).to_contain_text("012appeared")
        await expect(page.locator("#refits tbody tr").last).to_contain_text(re.compile("first.*v1"))
