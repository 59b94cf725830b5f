"""What came of the demo, counted from the labels topic."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from stream_cluster.local.demo.stream import group_of


class Tally:
    def __init__(self) -> None:
        self.labels = 0
        self.outliers = 0
        self.repeats = 0
        self._versions: set[int] = set()
        self._groups: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._next_offsets: Counter[int] = Counter()

    def add(self, label: Mapping[str, Any]) -> None:
        if label["offset"] < self._next_offsets[label["partition"]]:
            self.repeats += 1
            return
        self._next_offsets[label["partition"]] = label["offset"] + 1
        self.labels += 1
        self.outliers += label["outlier"]
        self._versions.add(label["model"])
        self._groups[label["cluster"]][group_of(label["id"])] += 1

    def summary(self, sent: int) -> dict[str, Any]:
        return {
            "sent": sent,
            "labelled": self.labels,
            "repeated": self.repeats,
            "outliers": self.outliers,
            "models": len(self._versions),
            "clusters": [
                {"id": cluster, "labels": groups.total(), "shoppers": dict(groups.most_common())}
                for cluster, groups in sorted(self._groups.items())
            ],
        }
