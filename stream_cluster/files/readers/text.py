"""A file's text, in blocks of whole lines."""

import io
from collections.abc import Callable
from typing import TextIO

from stream_cluster.errors import UsageError
from stream_cluster.files.readers import table
from stream_cluster.files.readers.table import MAX_ROW_CHARS

_HEAD_CHARS = 1 << 16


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
        rest = "" if (more or self._ahead).endswith("\n") else self._stream.readline(MAX_ROW_CHARS)
        if len(rest) == MAX_ROW_CHARS:
            raise UsageError(f"a line is past the limit of {MAX_ROW_CHARS >> 20} MiB")
        self._ahead = "".join((self._ahead, more, rest))

    @property
    def is_at_end(self) -> bool:
        return not self._ahead

    def first_lines(self, at_least: int, chars: int = _HEAD_CHARS) -> list[str]:
        """A look at the start, which is still to be read."""
        self._look_ahead(chars)
        while self._ahead.count("\n") < at_least and chars <= len(self._ahead) < MAX_ROW_CHARS:
            chars = min(2 * len(self._ahead), MAX_ROW_CHARS)
            self._look_ahead(chars)
        return list(io.StringIO(self._ahead))

    def line(self) -> str:
        return self._take(self._ahead.find("\n") + 1 or len(self._ahead))

    def block(self, width: int) -> str:
        """Fewer lines where they are short or blank, since each becomes `width` cells."""
        self._look_ahead(table.BLOCK_CHARS)
        end = self._ahead.find("\n", table.BLOCK_CHARS - 1) + 1 or len(self._ahead)
        most_lines = 2 * table.block_rows(width)
        while self._ahead.count("\n", 0, end) > most_lines:
            end = self._ahead.rfind("\n", 0, end // 2) + 1 or self._ahead.find("\n") + 1
        return self._take(end)

    def _take(self, chars: int) -> str:
        taken, self._ahead = self._ahead[:chars], self._ahead[chars:]
        self.lines_read += taken.count("\n")
        self._look_ahead()
        return taken
