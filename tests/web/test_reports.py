"""The reports, in a browser."""

import json
import re
from io import BytesIO

import numpy as np
import pytest
from playwright.async_api import expect
from pypdf import PdfReader

from stream_cluster import fit
from stream_cluster.clustering.algorithms.problem import Step
from stream_cluster.clustering.fit import fit_model, survey_k
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import read_table
from stream_cluster.web.report import write_choose_k_report, write_fit_report
from tests.support.browser import MARKUP, PHONE, browser_page, overflows, picture_of
from tests.support.watching import blobs, customers


def report_on(rows, path, *, features=None, event_ids=None, survey=None, file=None, **options):
    steps = []
    model = fit_model(
        rows, ModelConfig.of(**options), seed=0, features=features, event_ids=event_ids, on_step=steps.append
    )
    write_fit_report(path, title=MARKUP, model=model, rows=rows, steps=steps, survey=survey, file=file)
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
        await expect(page.locator("main")).to_contain_text(f"The evidence is clear. {survey.reason}")
        await expect(page.get_by_role("region", name="How many clusters")).to_contain_text(
            "k-means on the same rows, not of gmm"
        )


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with pytest.raises(UsageError, match=r"can't write the report .*No such file"):
        report_on(blobs(), tmp_path / "missing" / "fit.html", k=3)


async def test_a_report_accounts_for_noise_rows_and_columns(tmp_path):
    path = tmp_path / "fit.html"
    rows = np.vstack([np.zeros((20, 2)), np.arange(160).reshape(80, 2) + 10])
    file = {
        "rows": 1003,
        "rejected": 3,
        "empty_rows": 2,
        "sampled": 100,
        "used": ["x", "y"],
        "left_out": {MARKUP: "text"},
        "id": None,
        "rejections": [{"cause": "x is missing", "count": 3, "first_rows": [4, 9]}],
    }
    report_on(rows, path, file=file, algorithm="dbscan", eps=0.5, min_samples=5, scale="none")
    async with browser_page(viewport=PHONE) as page:
        await page.goto(path.as_uri())
        await expect(page.locator(".tile").last).to_contain_text("Noise80%")
        await expect(page.locator(".roster button").first).to_contain_text("Noise80%")
        await expect(page.locator(".account p")).to_have_text(
            [
                "1,003 read, and 1,000 usable",
                "A uniform sample of 100 was learnt from",
                "3 rows rejected: x is missing (first at 4, 9)",
                "2 empty rows skipped",
                "x, y",
                f"{MARKUP} (text)",
            ]
        )
        assert not await overflows(page)


def test_centres_that_only_change_places_in_the_list_have_not_moved(tmp_path):
    rows, path = blobs(), tmp_path / "fit.html"
    model = fit_model(rows, ModelConfig.of(k=3, scale="none"), seed=0)
    centres = [model.centroids + np.array([0, 2]), model.centroids, model.centroids[::-1]]
    steps = [Step(centres=each, sse=1, seconds=1) for each in centres]
    write_fit_report(path, title="", model=model, rows=rows, steps=steps)
    data = json.loads(re.search('application/json">(.*?)</script>', path.read_text())[1])
    assert [step["movement"] for step in data["fit"]["steps"]] == [None, pytest.approx(2), 0]


async def test_a_report_prints_whole(tmp_path):
    rows, path = blobs(clusters=60, dimensions=3), tmp_path / "fit.html"
    survey = survey_k(rows, ModelConfig.of(k="auto", k_max=4), seed=0)
    report_on(rows, path, survey=survey, k=60, algorithm="hierarchical")
    async with browser_page(reduced_motion="reduce", color_scheme="dark") as page:
        await page.goto(path.as_uri())
        await expect(page.locator("text.leaf")).to_have_count(60)
        pdf = await page.pdf(format="A4")

        await page.evaluate("dispatchEvent(new Event('beforeprint'))")
        await page.emulate_media(media="print")
        figures = "svg, canvas, table, .marker, .profile"
        assert await page.locator(figures).evaluate_all(
            "all => all.every(each => each.getBoundingClientRect().right <= (innerWidth + 700) / 2)"
        )
        await expect(page.locator(".means thead .badge")).to_have_count(60)
    text = " ".join(sheet.extract_text() for sheet in PdfReader(BytesIO(pdf)).pages)
    assert set(re.findall(r"Cluster\s+(\d+)", text)) == set(map(str, range(60)))
    assert text.count("clusters (k)") == 2


async def test_a_report_on_groups_says_that_it_shows_the_shared_model_and_has_no_empty_category(tmp_path):
    path, given = tmp_path / "fit.html", [each | {"shop": at // 200} for at, each in enumerate(customers())]
    model = fit(given, k=2, group="shop")
    write_fit_report(path, title="", model=model, rows=read_table(given, model.features), steps=[])
    async with browser_page() as page:
        await page.goto(path.as_uri())
        await expect(page.locator(".notice")).to_contain_text("shared model, of all rows. The rows of 2 groups by shop")
        await expect(page.locator(".means tbody th")).to_have_text(["spend", "joined", "plan=free", "plan=pro"])
        await expect(page.locator(".roster")).to_contain_text("early joined 2020-01-")
