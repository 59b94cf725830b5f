"""Why rows got their labels, as columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers

MOST_REASONS = 3
NOTHING, NUMBER, DATE = -1, -2, -3  # In place of an index into the texts.
FEATURE, VALUE, TYPICAL = range(3)

_DAY_S = 86_400
_FIRST_DAY, _END_DAY = -719_162, 2_932_897  # The years 1 to 9999.


@dataclass(frozen=True, slots=True)
class Reasons:
    """`words` is (n, MOST_REASONS, 3), for the feature, its value and the typical one. `numbers` has the last two.

    A row's reasons end where the feature is NOTHING. Dates are days since 1970.
    """

    texts: Sequence[str]
    words: Integers
    numbers: Floats

    @classmethod
    def empty(cls, count: int, texts: Sequence[str] = ()) -> Self:
        return cls(texts, np.full((count, MOST_REASONS, 3), NOTHING), np.empty((count, MOST_REASONS, 2)))

    @classmethod
    def gathered(cls, count: int, parts: Sequence[tuple[Integers, Self]]) -> Self:
        """Those of several models as one. Each part says which of the rows it is for."""
        texts: dict[str, int] = {}
        whole = cls.empty(count)
        for rows, part in parts:
            moved = [texts.setdefault(text, len(texts)) for text in part.texts]
            whole.words[rows], whole.numbers[rows] = np.array([*moved, DATE, NUMBER, NOTHING])[part.words], part.numbers
        return cls(list(texts), whole.words, whole.numbers)

    def with_dates_written(self) -> tuple[Integers, NDArray[np.bytes_]]:
        """The words, in which dates index on past the texts, and those dates in ISO 8601."""
        is_date = self.words == DATE
        if not is_date.any():
            return self.words, np.empty(0, "S20")
        days, words = self.numbers[is_date[..., VALUE:]], self.words.copy()
        is_valid = (days >= _FIRST_DAY) & (days < _END_DAY - 1e-5)
        seconds, which = np.unique(np.round(np.where(is_valid, days, 0) * _DAY_S).astype(np.int64), return_inverse=True)
        words[is_date] = np.where(is_valid, len(self.texts) + which, NUMBER)
        times = seconds.astype("M8[s]").astype("S19")
        return words, np.where(seconds % _DAY_S == 0, times.astype("S10"), np.char.add(times, b"Z"))

    def plain(self) -> list[list[dict[str, Any]]]:
        """For each row, a list of `feature`, `value` and `typical`."""
        words, dates = self.with_dates_written()
        texts, later = self.texts, dates.astype(str).tolist()

        def said(word: int, number: float) -> str | float | None:
            if word >= 0:
                return texts[word] if word < len(texts) else later[word - len(texts)]
            return number if word == NUMBER and math.isfinite(number) else None

        return [
            [
                {"feature": texts[feature], "value": said(value, one), "typical": said(typical, other)}
                for (feature, value, typical), (one, other) in zip(own, numbers, strict=True)
                if feature != NOTHING
            ]
            for own, numbers in zip(words.tolist(), self.numbers.tolist(), strict=True)
        ]
