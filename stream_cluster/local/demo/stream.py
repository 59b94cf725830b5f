"""Visits to a made-up shop, by kinds of shopper that drift, split, appear and leave in a cycle of two minutes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FEATURES = ("minutes_on_site", "basket_eur")
EVENTS_PER_S = 2000
CYCLE_S = 120

_SPREAD = np.array([1.1, 6.0])


class Group(NamedTuple):
    name: str
    centre: tuple[float, float]
    weight: float


def _phase(second: float, rises: tuple[float, float], falls: tuple[float, float]) -> float:
    """0 outside a spell of the cycle and 1 inside it, with straight ramps between."""
    return float(np.interp(second % CYCLE_S, [*rises, *falls], [0, 1, 1, 0]))


def groups_at(second: float) -> list[Group]:
    drift = _phase(second, (0, 60), (60, 120))
    split = _phase(second, (10, 20), (80, 90))
    sale = _phase(second, (35, 36), (99, 100))
    return [
        Group("browser", (20 + 14 * drift, 28 + 18 * drift), 1.0),
        Group("hurried", (6, 40), 1.0),
        Group("planner", (36, 170), 0.8),
        Group("regular", (19 - 6 * split, 100), 0.7),
        Group("regular" if split < 0.5 else "comparer", (19 + 7 * split, 100 + 10 * split), 0.7),
        Group("flash-sale", (7, 180), 0.8 * sale),
    ]


def story_at(second: float) -> str:
    """What the stream is doing, for someone who watches the clusters follow."""
    chapters = (
        (0, "browsers drift toward longer visits; the regulars are about to split"),
        (10, "the regulars split in two"),
        (35, "a flash sale brings a new kind of shopper"),
        (60, "browsers drift back"),
        (80, "the regulars merge again"),
        (100, "the flash sale is over, and will return"),
    )
    return next(text for start, text in reversed(chapters) if second % CYCLE_S >= start)


def group_of(event_id: str) -> str:
    """The kind of shopper behind an event. Only the summary looks at it: the worker clusters the features."""
    return event_id.rpartition("-")[0]


class Shop:
    def __init__(self, seed: int) -> None:
        self.visits = 0
        self._random = np.random.default_rng(seed)

    @property
    def second(self) -> float:
        """The stream's own clock, which moves with its events."""
        return self.visits / EVENTS_PER_S

    def draw(self, count: int) -> tuple[list[str], NDArray[np.float64]]:
        """The ids and the features of the next visits."""
        groups = groups_at(self.second)
        weights = np.array([group.weight for group in groups])
        chosen = self._random.choice(len(groups), count, p=weights / weights.sum())
        rows = self._random.normal(np.array([group.centre for group in groups])[chosen], _SPREAD)
        ids = [f"{groups[index].name}-{number}" for number, index in enumerate(chosen, start=self.visits)]
        self.visits += count
        return ids, rows.clip(min=0).round(2)
