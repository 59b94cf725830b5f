"""Firefox by WebDriver BiDi, which needs no driver. Playwright can only drive a build of its own."""

import asyncio
import itertools
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from tests.support.programs import require_program

PATIENCE_S = 60


class Tab:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.errors: list[str] = []
        self._socket, self._numbers, self._context = socket, itertools.count(), None

    async def start(self) -> None:
        await self._ask("session.new", capabilities={})
        await self._ask("session.subscribe", events=["log.entryAdded"])
        self._context = (await self._ask("browsingContext.create", type="tab"))["context"]

    async def goto(self, url: str, viewport: dict[str, int]) -> None:
        await self._ask("browsingContext.setViewport", context=self._context, viewport=viewport)
        await self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    async def evaluate(self, expression: str):
        script, target = f"JSON.stringify({expression})", {"context": self._context}
        answer = await self._ask("script.evaluate", expression=script, target=target, awaitPromise=False)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"].get("value", "null"))

    async def texts(self, selector: str) -> list[str]:
        """The texts of what matches, once anything does."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.textContent)"
        async with asyncio.timeout(PATIENCE_S):
            while not (texts := await self.evaluate(found)):
                assert not self.errors
                await asyncio.sleep(0.1)
        return texts

    async def click(self, selector: str) -> None:
        await self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    async def _ask(self, method: str, **params) -> dict:
        number = next(self._numbers)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (message := await self._socket.receive_json(timeout=PATIENCE_S)).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@asynccontextmanager
async def firefox_tab(profile: Path) -> AsyncIterator[Tab]:
    """A blank tab. The block fails if a page logged an error."""
    command = [require_program("firefox-esr", "firefox"), "--headless", "--no-remote", "--remote-debugging-port=0"]
    firefox = await asyncio.create_subprocess_exec(*command, "--profile", profile, stderr=asyncio.subprocess.PIPE)
    try:
        async with asyncio.timeout(PATIENCE_S):
            while not (address := re.search(rb"BiDi listening on (\S+)", line := await firefox.stderr.readline())):
                assert line, "Firefox ended at its start"
        async with aiohttp.ClientSession() as client, client.ws_connect(f"{address[1].decode()}/session") as socket:
            tab = Tab(socket)
            await tab.start()
            yield tab
            assert tab.errors == []
    finally:
        if firefox.returncode is None:
            firefox.terminate()
        await firefox.communicate()
