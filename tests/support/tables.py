"""A small table of customers, and a way to read a file as the commands do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.files.columns.row_ids import event_ids
from stream_cluster.files.columns.selection import Selection
from stream_cluster.files.reader import Tally, open_reader
from stream_cluster.files.readers.table import ReadOptions

HEADER = ["customer_id", "city", "age", "income", "balance"]
FEATURES = ("age", "income", "balance")


def customers(count: int = 60) -> list[list[Any]]:
    """Three groups in turn, far apart. Incomes run into thousands, and balances have fractions and signs."""
    random = np.random.default_rng(0)
    centres = [(25, 20_000, -1_500), (45, 60_000, 200), (70, 1_200_000, 4_000)]
    rows = []
    for row in range(count):
        age, income, balance = centres[row % 3] + random.normal(size=3) * (1, 500, 30)
        rows.append(
            [1000 + 7 * row, ["Oslo", "Lima", "Pune"][row % 3], int(age), int(income), round(float(balance), 2)]
        )
    return rows


def as_csv(rows: list[list[Any]], separator: str = ",") -> str:
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@dataclass
class Read:
    values: list[list[float]]  # Of the usable rows.
    ids: list[Any]
    errors: dict[int, str]  # By row, from 0.
    selection: Selection
    tally: Tally


def read(path: Path, options: ReadOptions | None = None, fitted: FeatureSpec | None = None, **source: Any) -> Read:
    with open_reader(path, InputConfig(**source), options, fitted) as reader:
        result = Read([], [], {}, reader.selection, reader.tally)
        for rows, _ in reader.read(lambda rows: None):
            result.values += rows.usable_values().tolist()
            result.ids += event_ids(rows, reader.selection, reader.tally.rows).tolist()
            result.errors |= {reader.tally.rows + row: error for row, (_, error) in rows.rejections.items()}
    return result
