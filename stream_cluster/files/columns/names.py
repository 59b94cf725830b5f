"""Finds columns by name, and shows names and cells in messages."""

import difflib
import unicodedata
from collections.abc import Sequence

from stream_cluster.errors import UsageError

_MOST_LISTED = 40


def folded(name: str) -> str:
    """A name less its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())) or name


class Names:
    """Finds columns by name: exactly, or else however the name is cased and spaced."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = dict.fromkeys(columns)
        self._alike: dict[str, list[str]] = {}
        for column in columns:
            self._alike.setdefault(folded(column), []).append(column)

    def find(self, name: str) -> str | None:
        if name in self._columns:
            return name
        alike = self._alike.get(folded(name), [])
        if len(alike) > 1:
            raise UsageError(f"{name!r} could be the column {alike[0]!r} or {alike[1]!r}: spell it as the header does")
        return alike[0] if alike else None

    def require(self, name: str, wanted_by: str) -> str:
        if (column := self.find(name)) is not None:
            return column
        if near := difflib.get_close_matches(folded(name), self._alike, n=1, cutoff=0.75):
            hint = f"did you mean {self._alike[near[0]][0]!r}?"
        else:
            hint = f"its columns are {listed([repr(column) for column in self._columns])}"
        raise UsageError(f"it has no column {name!r}, which {wanted_by} names; {hint}")


def listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def quoted(cell: object) -> str:
    text = str(cell).strip()
    return repr(text if len(text) <= 40 else f"{text[:37]}...")
