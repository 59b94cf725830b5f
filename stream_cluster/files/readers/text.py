"""A file's text, in blocks of whole lines."""

import io
from collections.abc import Callable
from typing import TextIO

from stream_cluster.errors import UsageError
from stream_cluster.files.readers import table

_HEAD_CHARS = 1 << 16
_LONGEST_LINE = 64 << 20


class Text:
    """Reads forward only, so the file may be a pipe. Every line ends in a line feed, but perhaps the last."""

    def __init__(self, stream: TextIO, progress: Callable[[], float | None]) -> None:
        self.progress = progress
        self.lines_read = 0
        self._stream = stream
        self._ahead = stream.read(1).removeprefix("\N{BYTE ORDER MARK}")
        self._look_ahead()

    def _look_ahead(self, chars: int = 1) -> None:
        """Hold at least `chars` characters, up to the end of a line, unless the file ends first."""
        more = self._stream.read(max(chars - len(self._ahead), 0))
        rest = "" if (more or self._ahead).endswith("\n") else self._stream.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise UsageError(f"a line is past the limit of {_LONGEST_LINE >> 20} MiB")
        self._ahead = "".join((self._ahead, more, rest))

    @property
    def is_at_end(self) -> bool:
        return not self._ahead

    def first_lines(self, at_least: int) -> list[str]:
        """A look at the start, which is still to be read."""
        chars = _HEAD_CHARS
        self._look_ahead(chars)
        while self._ahead.count("\n") < at_least and len(self._ahead) >= chars:
            chars = 2 * len(self._ahead)
            self._look_ahead(chars)
        return list(io.StringIO(self._ahead))

    def line(self) -> str:
        return self._take(self._ahead.find("\n") + 1 or len(self._ahead))

    def block(self) -> str:
        self._look_ahead(table.BLOCK_CHARS)
        return self._take(self._ahead.find("\n", table.BLOCK_CHARS - 1) + 1 or len(self._ahead))

    def _take(self, chars: int) -> str:
        taken, self._ahead = self._ahead[:chars], self._ahead[chars:]
        self.lines_read += taken.count("\n")
        self._look_ahead()
        return taken
