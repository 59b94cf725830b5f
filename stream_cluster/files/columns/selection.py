"""Which of a file's columns are the features, which is the id, and why the others are left out."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.decimals import looks_encoded, undecoded
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.files.columns import identifiers, kinds
from stream_cluster.files.columns.decimal_marks import decimal_marks
from stream_cluster.files.columns.names import Names, listed, quoted
from stream_cluster.files.dates import Order, date_order
from stream_cluster.files.numbers import is_number, to_lists, unpacked
from stream_cluster.files.readers.table import ReadOptions, Table
from stream_cluster.limits import MAX_FEATURES

_USUAL_VECTOR = InputConfig().features
_JUDGED_CELLS = 200
_LABEL_COLUMNS = ("cluster", "distance", "outlier", "error")
_OPTIONAL_LABEL_COLUMNS = ("probability", "name", "score", "why", "model", "from", "cause")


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
    dates: dict[str, Order]  # Those of `numeric` that hold dates, and have no decimal mark.
    from_csv: bool  # Every cell is text, whatever it was before the file was saved.
    notes: tuple[str, ...]
    text: str | None
    needs_text: bool  # It is to be embedded, here or by a worker.
    group: str | None

    @property
    def coded(self) -> tuple[str, ...]:
        """In the order of `features.coded`."""
        return (*self.categorical, self.group) if self.group else self.categorical


def select(
    table: Table, sample: pl.DataFrame, source: InputConfig, options: ReadOptions, fitted: FeatureSpec | None = None
) -> Selection:
    """Choose from `sample`, the first rows. With `fitted`, find the columns that a model with those features needs."""
    return _Selector(table, sample, source, options, fitted).selection()


def _earlier_labels(columns: list[str]) -> list[str]:
    """The columns that `predict` or `replay` added, if the file is their output."""
    if not set(_LABEL_COLUMNS) <= set(columns):
        return []
    added = columns[columns.index(_LABEL_COLUMNS[0]) :]
    return [name for name in added if name in (*_LABEL_COLUMNS, *_OPTIONAL_LABEL_COLUMNS)]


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
        self.category_fields = fitted.categorical if fitted else source.categorical
        wanted_by = "the model" if fitted else "input.categorical"
        self.categorical = tuple(self._require(name, wanted_by) for name in self.category_fields)
        self.group_field = fitted.group if fitted else source.group
        self.group = self.group_field and self._require(self.group_field, "the model" if fitted else "input.group")
        self.embeds = bool(fitted.embedder) if fitted else source.embeds
        self.text_field = (source.text or fitted.text if self.embeds else None) if fitted else source.text
        self.text = self.text_field and self._require(self.text_field, "input.text" if source.text else wanted_by)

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
        if self.embeds or (self.fitted and not self.fitted.numeric):
            wanted = ()
        wanted_by = "the model" if self.fitted and self.fitted.names else "input.features"
        wanted_by = "input.text" if self.embeds else wanted_by
        vector, numeric = None, []
        if wanted is not None and not self._goes_by_position(wanted):
            numeric = [self._require(name, wanted_by) for name in wanted]
            self._leave_out_all_but(numeric, f"not in {wanted_by}")
            for name in numeric:
                self._refuse_decimals(name)
        elif vector := self._named_vector():
            self._leave_out_all_but([vector], f"not in the vector {vector}")
        elif column := self._named_column():
            numeric = [column]
            self._leave_out_all_but(numeric, "not in input.features")
        else:
            vector, numeric = self._plain_choice()

        count = self._vector_length(vector) if vector else len(numeric)
        if not self.embeds:
            self._check_count(count, wanted, vector or listed(numeric))
        names = wanted if wanted is not None else tuple(numeric) if self.table.header and not vector else None
        features = self._features(count, names)
        if numeric and names is None and not self.fitted:
            features = replace(features, titles=tuple(numeric))
        dates = {
            name: order for name in numeric if self._holds_dates(name) and (order := date_order(self.sample[name]))
        }
        named = zip(features.names or (), numeric, strict=False)
        features.vocabulary.dates = frozenset(field for field, name in named if name in dates)
        left_out = {name: self.left_out[name] for name in self.sample.columns if name in self.left_out}
        decimals = self._decimals([name for name in numeric if name not in dates])  # This may add a note.
        return Selection(
            features=features,
            numeric=tuple(numeric),
            vector=vector,
            categorical=self.categorical,
            id=self._id_column(),
            left_out=left_out,
            decimals=decimals,
            dates=dates,
            from_csv=self.table.separator is not None,
            notes=tuple(self.notes),
            text=self.text,
            needs_text=self.embeds,
            group=self.group,
        )

    def _features(self, count: int, names: tuple[str, ...] | None) -> FeatureSpec:
        source, fitted = self.source, self.fitted
        if fitted:
            # The file's own settings win where they are given, as a worker's do.
            given = {
                key: getattr(source, key) for key in {"missing", "missing_values", "dtype"} & source.model_fields_set
            }
            return replace(fitted.with_embedder(source.embedder), vocabulary=Vocabulary(), **given)
        buckets = (source.hash_buckets or 0) if self.category_fields else 0
        if self.embeds and not self.options.makes_vector:
            features = FeatureSpec.of_text(source)
        else:
            features = FeatureSpec(count, names, self.category_fields, text=source.text)
        reading = {key: getattr(source, key) for key in ("missing", "missing_values", "root", "dtype", "group")}
        return replace(features, hash_buckets=buckets, **reading)

    def _holds_dates(self, name: str) -> bool:
        """Only a column that was asked for can, so the others are spared the search."""
        is_named = self.fitted or "features" in self.source.model_fields_set
        return bool(is_named) and not self.sample[name].dtype.is_numeric() and kinds.has_dates(self.sample[name])

    def _named_column(self) -> str | None:
        """The column that `input.features` names, where that is no vector. No other column may stand in for it."""
        asked = self.source.features
        if not isinstance(asked, str) or "features" not in self.source.model_fields_set:
            return None
        if not self.names.find(asked):
            if asked == _USUAL_VECTOR:
                return None
            if self.table.header is None or self.options.makes_vector:
                self.notes.append(f"There is no column {asked!r}, so other columns make up that vector.")
                return None
        column = self._require(asked, "input.features")
        cells = self.sample[column]
        if (reason := kinds.why_not_numeric(cells)) not in (None, "dates"):
            held = quoted(cells.drop_nulls()[0]) if cells.count() else reason
            raise UsageError(
                f"input.features names the column {column!r}, which holds neither numbers nor vectors such as "
                f"[0.1, 2]: it is {held}"
            )
        return column

    def _goes_by_position(self, wanted: Sequence[str]) -> bool:
        """Whether the file has the features but not their names: it has no header, or holds them as a vector."""
        if not wanted or any(self.names.find(name) for name in wanted):
            return False
        if self.table.header is not None and not self._named_vector():
            return False
        self.notes.append(f"The file does not name its features, so they are taken in order as {listed(wanted)}.")
        return True

    def _named_vector(self) -> str | None:
        given = [self.source.features, self.fitted.vector_field if self.fitted else None, _USUAL_VECTOR]
        found = (self.names.find(name) for name in given if isinstance(name, str))
        usable = (name for name in found if name and name not in self.left_out)
        return next((name for name in usable if kinds.vector_length(self._vectors(name))), None)

    def _vectors(self, name: str) -> pl.Series:
        return unpacked(self.sample[name], self.source.dtype or (self.fitted.dtype if self.fitted else None))

    def _refuse_decimals(self, name: str) -> None:
        """Now and then their base64 spells a number, and a fit would learn from those rows alone."""
        cells = self.sample[name].head(_JUDGED_CELLS).drop_nulls()
        if cells.dtype == pl.String and cells.cast(pl.Float64, strict=False).null_count() > len(cells) / 2:
            encoded = [cell for cell in cells.filter(~is_number(cells)) if looks_encoded(cell)]
            if len(encoded) > len(cells) / 2:
                raise UsageError(undecoded(f"the column {name!r}", encoded[0]).message)

    def _vector_length(self, vector: str) -> int:
        expected = self.fitted.numeric if self.fitted else self.source.dimensions
        commonest = kinds.vector_length(self._vectors(vector)) or 0
        return expected if expected and expected in to_lists(self._vectors(vector)).list.len() else commonest

    def _leave_out_all_but(self, used: list[str], reason: str) -> None:
        kept = {*used, *self.categorical, self.text, self.group}
        kept |= {name.partition(".")[0] for name in kept if name}  # An array that a path leads into.
        self.left_out = {name: reason for name in self.sample.columns if name not in kept} | self.left_out

    def _plain_choice(self) -> tuple[str | None, list[str]]:
        """The numeric columns less the identifiers; or the one column of vectors, if they are longer."""
        candidates = [
            name for name in self.sample.columns if name not in (*self.left_out, *self.categorical, self.group)
        ]
        if self.table.is_matrix:
            return None, candidates
        self.left_out |= dict.fromkeys(_earlier_labels(candidates), "an earlier label")
        self._refuse_if_too_wide(candidates)
        for name in candidates:
            if name not in self.left_out and (reason := self._why_left_out(name)):
                self.left_out[name] = reason
        numeric = [name for name in candidates if name not in self.left_out]
        lists = [name for name in candidates if self.left_out.get(name) == "lists"]
        vectors = {name: length for name in lists if (length := kinds.vector_length(self.sample[name]))}
        if max(vectors.values(), default=0) > len(numeric):
            if len(vectors) > 1:
                raise UsageError(
                    f"it has several columns of vectors ({listed([*vectors])}): name the one to cluster on, "
                    f"as in --set input.features={shlex.quote(next(iter(vectors)))}"
                )
            (vector,) = vectors
            del self.left_out[vector]
            self._leave_out_all_but([vector], f"not in the vector {vector}")
            return vector, []
        if doubtful := [name for name in numeric if self._may_be_code(name)]:
            self.notes.append(f"Taken as measures, though named like codes (see --ignore): {listed(doubtful)}")
        if not numeric and not self.categorical:
            reasons = listed([f"{name} ({reason})" for name, reason in self.left_out.items()])
            raise UsageError(f"no column holds numbers to cluster on: {reasons}. Name some in input.features")
        return None, numeric

    def _refuse_if_too_wide(self, candidates: list[str]) -> None:
        """By the first row alone, since judging so many columns in full takes long."""
        if len(candidates) > MAX_FEATURES:
            first = self.sample.row(0, named=True)
            cells = [str(first[name]) for name in candidates if not identifiers.may_be_named_as_id(name)]
            # A few of them may yet prove to be counters or codes.
            if (count := is_number(pl.Series(cells, dtype=pl.String)).sum()) > 1.01 * MAX_FEATURES:
                raise UsageError(f"{count:,} columns of numbers are past the limit of {MAX_FEATURES:,} features")

    def _may_be_code(self, name: str) -> bool:
        return identifiers.may_be_named_as_id(name) and self.sample[name].drop_nulls().n_unique() > 2

    def _why_left_out(self, name: str) -> str | None:
        cells = self.sample[name]
        if self.table.header and identifiers.is_saved_index(self.written[name]) and cells.count():
            return "a saved index" if identifiers.is_distinct(cells) else "no name"
        if name == self.names.find(self.source.id):
            return "an identifier"
        if reason := kinds.why_not_numeric(cells):
            return "an identifier" if reason.startswith("text") and identifiers.is_named_as_id(name) else reason
        return identifiers.why_identifier(name, cells, self.options.decimal or ".")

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
            if cells.dtype.is_nested() or identifiers.is_saved_index(self.written[name]) or name.lower() == "index":
                continue
            # A few repeats are a customer seen twice. Many mean a store's or a product's id.
            is_named = identifiers.is_named_as_id(name) or (identifiers.may_be_named_as_id(name) and len(cells) >= 20)
            if is_named and cells.drop_nulls().n_unique() > 0.9 * len(cells):
                return name
        return None

    def _decimals(self, numeric: list[str]) -> dict[str, str | None]:
        if self.options.decimal or self.table.decimal or self.table.separator is None:
            return dict.fromkeys(numeric, self.options.decimal or self.table.decimal or ".")
        marks = decimal_marks([self.sample[name] for name in numeric], self.table.separator)
        if "," in marks.values():
            self.notes.append("Commas in numbers are read as decimal marks (to change that, pass --decimal point).")
        elif any(self.sample[name].str.contains(r"[0-9],[0-9]{3}").any() for name in numeric):
            self.notes.append("Commas in numbers are read as thousands (to change that, pass --decimal comma).")
        return marks
