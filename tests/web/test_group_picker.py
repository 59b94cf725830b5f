"""The dashboard of a model with groups, in a browser."""

import numpy as np
from playwright.async_api import expect

from stream_cluster import fit
from stream_cluster.config.root import HttpConfig
from stream_cluster.features.tables import read_table
from stream_cluster.web.server import serving
from tests.support.browser import MARKUP, PHONE, browser_page, overflows
from tests.support.watching import blobs, label, new_telemetry


async def test_the_picker_shows_one_group_or_else_the_shared_model():
    events = [{"device": ("pump", MARKUP)[at % 2], "x": x, "y": y} for at, (x, y) in enumerate(blobs().tolist())]
    telemetry, model = new_telemetry(), fit(events, k=3, group="device")
    telemetry.model_seen(model, replayed=False)
    label(telemetry, read_table(events, model.features))

    async with serving(telemetry, HttpConfig(port=0)) as url, browser_page(viewport=PHONE) as page:
        await page.goto(url)
        for typed, shown, note in [
            ("", model, "This is the shared model"),
            (MARKUP, model.group(MARKUP), f"events of device {MARKUP}"),
            ("fan", model, "has no model of its own"),
        ]:
            await page.get_by_label("device", exact=True).fill(typed)
            await expect(page.locator("#group-note")).to_contain_text(note)
            await expect(page.locator(".roster strong")).to_have_text([f"Cluster {id_}" for id_ in np.sort(shown.ids)])
            assert not await overflows(page)
