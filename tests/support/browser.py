"""Chromium for tests of the dashboard and the reports."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import Page, async_playwright, expect

from tests.support.programs import require_program

MARKUP = "<img src=x onerror=alert(1)></script><!--"
PHONE = {"width": 360, "height": 740}

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=60_000)


@asynccontextmanager
async def browser_page(tolerated: str | None = None, **context_options) -> AsyncIterator[Page]:
    """A blank page. The block fails if the page logged an error that does not hold `tolerated`, or opened a dialog."""
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    problems = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        page = await browser.new_page(**context_options)
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: problems.append(f"a dialog: {dialog.message}"))
        try:
            yield page
        finally:
            await browser.close()
            assert [problem for problem in problems if not (tolerated and tolerated in problem)] == []


async def picture_of(page: Page) -> str:
    """What the map shows, to tell whether it has changed."""
    await page.evaluate("new Promise(painted => requestAnimationFrame(() => requestAnimationFrame(painted)))")
    return await page.locator("canvas").evaluate("canvas => canvas.toDataURL()")


async def overflows(page: Page) -> bool:
    return await page.evaluate("document.documentElement.scrollWidth > innerWidth")
