"""Which of a file's columns are the features, which is the id, and why the others are left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.files.columns import kinds
from stream_cluster.files.columns.kinds import Names, listed
from stream_cluster.files.numbers import to_lists
from stream_cluster.files.readers.table import ReadOptions, Table

LABEL_COLUMNS = ("cluster", "distance", "outlier", "error")


@dataclass(frozen=True, slots=True)
class Selection:
    """Where in a file the columns of `features` are."""

    features: FeatureSpec
    numeric: tuple[str, ...]  # In the order of the features. Empty where they are in `vector`.
    vector: str | None
    categorical: tuple[str, ...]  # In the order of `features.categorical`.
    id: str | None
    left_out: dict[str, str]  # Each other column, with the reason.
    decimals: dict[str, str | None]  # The decimal mark of each of `numeric`.
    from_csv: bool  # Every cell is text, whatever it was before the file was saved.
    notes: tuple[str, ...]


def select(
    table: Table, sample: pl.DataFrame, source: InputConfig, options: ReadOptions, fitted: FeatureSpec | None = None
) -> Selection:
    """Choose from `sample`, the first rows. With `fitted`, find the columns that a model with those features needs."""
    return _Selector(table, sample, source, options, fitted).selection()


class _Selector:
    def __init__(
        self, table: Table, sample: pl.DataFrame, source: InputConfig, options: ReadOptions, fitted: FeatureSpec | None
    ) -> None:
        self.table, self.sample, self.source, self.options, self.fitted = table, sample, source, options, fitted
        self.names = Names(sample.columns)
        self.written = dict(zip(sample.columns, table.header or sample.columns, strict=True))
        self.repeats = Counter(table.header or ())
        self.notes = list(table.notes)
        self.left_out = dict.fromkeys(self._ignored(), "--ignore")
        self.hashed = fitted.categorical if fitted else source.categorical
        wanted_by = "the model" if fitted else "input.categorical"
        self.categorical = tuple(self._require(name, wanted_by) for name in self.hashed)

    def _ignored(self) -> list[str]:
        parts = [[name] if self.names.find(name) else name.split(",") for name in self.options.ignore]
        return [self.names.require(name.strip(), "--ignore") for part in parts for name in part]

    def _require(self, name: str, wanted_by: str) -> str:
        column = self.names.require(name, wanted_by)
        if column in self.left_out:
            raise UsageError(f"{wanted_by} names the column {column!r}, so --ignore can't leave it out")
        # A model that was fitted on such a file names the repeats too.
        if self.repeats[column] > 1 and not (self.fitted and f"{column}_2" in (self.fitted.names or ())):
            raise UsageError(f"{wanted_by} names the column {column!r}, but the header has it more than once")
        return column

    def selection(self) -> Selection:
        asked = self.source.features
        wanted = (self.fitted.names if self.fitted else None) or (None if isinstance(asked, str) else asked)
        if self.fitted and not self.fitted.numeric:
            wanted = ()
        wanted_by = "the model" if self.fitted and self.fitted.names else "input.features"
        vector, numeric = None, []
        if wanted is not None and not self._goes_by_position(wanted):
            numeric = [self._require(name, wanted_by) for name in wanted]
            self._leave_out_all_but(numeric, f"not in {wanted_by}")
        elif vector := self._named_vector():
            self._leave_out_all_but([vector], f"not in the vector {vector}")
        elif isinstance(asked, str) and "features" in self.source.model_fields_set and self._is_numeric(asked):
            numeric = [self._require(asked, "input.features")]
            self._leave_out_all_but(numeric, "not in input.features")
        else:
            vector, numeric = self._plain_choice()

        count = self._vector_length(vector) if vector else len(numeric)
        self._check_count(count, wanted, vector or listed(numeric))
        if self.fitted:
            # The file's own setting wins where it is given, as a worker's does.
            missing = self.source.missing if "missing" in self.source.model_fields_set else self.fitted.missing
            features = replace(self.fitted, missing=missing)
        else:
            names = wanted if wanted is not None else tuple(numeric) if self.table.header and not vector else None
            buckets = self.source.hash_buckets if self.hashed else 0
            features = FeatureSpec(count, names, self.hashed, buckets, self.source.missing)
        left_out = {name: self.left_out[name] for name in self.sample.columns if name in self.left_out}
        return Selection(
            features,
            tuple(numeric),
            vector,
            self.categorical,
            self._id_column(),
            left_out,
            self._decimals(numeric),
            self.table.separator is not None,
            tuple(self.notes),
        )

    def _is_numeric(self, name: str) -> bool:
        column = self.names.find(name)
        return column is not None and kinds.why_not_numeric(self.sample[column]) is None

    def _goes_by_position(self, wanted: Sequence[str]) -> bool:
        """Whether the file has the features but not their names: it has no header, or holds them as a vector."""
        if not wanted or any(self.names.find(name) for name in wanted):
            return False
        if self.table.header is not None and not self._named_vector():
            return False
        self.notes.append(f"The file does not name its features, so they are taken in order as {listed(wanted)}.")
        return True

    def _named_vector(self) -> str | None:
        given = [self.source.features, self.fitted.vector_field if self.fitted else None, "features"]
        found = (self.names.find(name) for name in given if isinstance(name, str))
        usable = (name for name in found if name and name not in self.left_out)
        return next((name for name in usable if kinds.vector_length(self.sample[name])), None)

    def _vector_length(self, vector: str) -> int:
        expected = self.fitted.numeric if self.fitted else self.source.dimensions
        commonest = kinds.vector_length(self.sample[vector]) or 0
        return expected if expected and expected in to_lists(self.sample[vector]).list.len() else commonest

    def _leave_out_all_but(self, used: list[str], reason: str) -> None:
        kept = {*used, *self.categorical}
        self.left_out = {name: reason for name in self.sample.columns if name not in kept} | self.left_out

    def _plain_choice(self) -> tuple[str | None, list[str]]:
        """The numeric columns less the identifiers; or the one column of vectors, if they are longer."""
        candidates = [name for name in self.sample.columns if name not in (*self.left_out, *self.categorical)]
        if self.table.is_matrix:
            return None, candidates
        if set(LABEL_COLUMNS) <= set(candidates):
            earlier = self.sample.columns[self.sample.columns.index(LABEL_COLUMNS[0]) :]
            self.left_out |= {name: "an earlier label" for name in earlier if name in (*LABEL_COLUMNS, "model")}
        for name in candidates:
            if name not in self.left_out and (reason := self._why_left_out(name)):
                self.left_out[name] = reason
        numeric = [name for name in candidates if name not in self.left_out]
        lists = [name for name in candidates if self.left_out.get(name) == "lists"]
        if len(lists) == 1 and (kinds.vector_length(self.sample[lists[0]]) or 0) > len(numeric):
            del self.left_out[lists[0]]
            self._leave_out_all_but(lists, f"not in the vector {lists[0]}")
            return lists[0], []
        if "features" in self.source.model_fields_set and isinstance(self.source.features, str):
            self.notes.append(f"There is no vector {self.source.features!r}, so the numeric columns make it up.")
        if not numeric and not self.categorical:
            reasons = listed([f"{name} ({reason})" for name, reason in self.left_out.items()])
            raise UsageError(f"no column holds numbers to cluster on: {reasons}. Name some in input.features")
        return None, numeric

    def _why_left_out(self, name: str) -> str | None:
        cells = self.sample[name]
        if self.table.header and kinds.is_saved_index(self.written[name]) and cells.count():
            return "a saved index" if kinds.is_distinct(cells) else "no name"
        if name == self.names.find(self.source.id):
            return "an identifier"
        if reason := kinds.why_not_numeric(cells):
            is_id = reason.startswith("text") and kinds.is_named_as_id(name, cells)
            return "an identifier" if is_id else reason
        return kinds.why_identifier(name, cells, self.options.decimal or ".")

    def _check_count(self, count: int, wanted: Sequence[str] | None, where: str) -> None:
        expected = [
            ("the model has", self.fitted.numeric if self.fitted else None),
            ("input.features names", None if wanted is None else len(wanted)),
            ("input.dimensions is", None if self.fitted else self.source.dimensions),
        ]
        for subject, number in expected:
            if number not in (None, count):
                raise UsageError(
                    f"it has {count} features ({where}), but {subject} {number}: "
                    "leave columns out with --ignore, or name them in input.features"
                )

    def _id_column(self) -> str | None:
        if column := self.names.find(self.source.id):
            return column
        for name in self.left_out:
            cells = self.sample[name]
            if cells.dtype.is_nested() or kinds.is_saved_index(self.written[name]) or name.lower() == "index":
                continue
            # A few repeats are a customer seen twice. Many mean a store's or a product's id.
            if kinds.is_named_as_id(name, cells) and cells.drop_nulls().n_unique() > 0.9 * len(cells):
                return name
        return None

    def _decimals(self, numeric: list[str]) -> dict[str, str | None]:
        if self.options.decimal or self.table.separator is None:
            return dict.fromkeys(numeric, self.options.decimal or ".")
        marks = kinds.decimal_marks([self.sample[name] for name in numeric], self.table.separator)
        if "," in marks.values():
            self.notes.append("Commas in numbers are read as decimal marks (to change that, pass --decimal point).")
        elif any(self.sample[name].str.contains(r"[0-9],[0-9]{3}").any() for name in numeric):
            self.notes.append("Commas in numbers are read as thousands (to change that, pass --decimal comma).")
        return marks
