"""A quick look at both pages in Firefox. All other browser tests use Chromium."""

from stream_cluster import fit
from stream_cluster.config.root import HttpConfig
from stream_cluster.web.report import write_fit_report
from stream_cluster.web.server import serving
from tests.support.browser import PHONE
from tests.support.firefox import firefox_tab
from tests.support.watching import blobs, running


async def test_the_dashboard_and_a_report_draw_and_answer_clicks(tmp_path):
    rows, report = blobs(dimensions=4), tmp_path / "fit.html"
    write_fit_report(report, title="blobs", model=fit(rows, k=3, algorithm="hierarchical"), rows=rows, steps=[])
    async with serving(running(rows, k=3), HttpConfig(port=0)) as dashboard, firefox_tab(tmp_path) as tab:
        for url in (report.as_uri(), dashboard):
            await tab.goto(url, PHONE)
            assert sorted(await tab.texts(".marker")) == ["0", "1", "2"]
            await tab.click('.roster [data-key="1"]')
            assert await tab.texts('.marker[aria-pressed="true"]') == ["1"]
            assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert await tab.texts("#state") == ["Labelling"]
        await tab.click("#trial")
        assert float(*await tab.texts("#trial-answer .tag")) < 1
