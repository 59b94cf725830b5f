from collections import Counter

from playwright.async_api import expect

from stream_cluster.config.root import HttpConfig
from stream_cluster.web.server import serving
from stream_cluster.worker.models.moves import MoveTally, Relabelled
from tests.support.browser import PHONE, browser_page, overflows
from tests.support.watching import blobs, running, successor


async def test_a_table_shows_its_relabelling_and_whom_each_model_moved():
    telemetry, tally = running(blobs(), k=3), MoveTally()
    telemetry.model_seen(successor(telemetry.model, names=((1, "<b>Loyal" + "x" * 80),)), replayed=False)
    for moved in ({(0, 1): 1000, (2, 0): 7}, {(0, 1): 200}):
        tally.take(Relabelled.of(telemetry.model.version, Counter(moved), {}))
    async with serving(telemetry, HttpConfig(port=0)) as url, browser_page(viewport=PHONE) as page:
        await page.goto(url)
        await expect(page.locator(".marker").first).to_be_visible()
        await expect(page.locator("#moves-panel")).to_be_hidden()
        telemetry.moved_by, telemetry.keys, telemetry.relabelling = tally.summary, 5000, 0.4
        await expect(page.locator("#moves-note")).to_contain_text("5,000 keys; relabelling, 40% done")
        await expect(page.locator(".flows .number")).to_have_text(["1,200", "7"])
        await expect(page.locator(".flows li").first).to_contain_text("Cluster 0 → <b>Loyal")
        assert not await overflows(page)
