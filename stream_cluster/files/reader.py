"""The one way in which a command reads a file: once, in order, a few blocks at a time, on all cores."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.files.columns.extraction import Rows, extract, note_names
from stream_cluster.files.columns.selection import select
from stream_cluster.files.readers.open_table import explained, open_table
from stream_cluster.files.readers.table import Block, Piece, ReadOptions
from stream_cluster.limits import MIB
from stream_cluster.runtime.cpus import available_cpus
from stream_cluster.text.embedder import embedder_of

Result = TypeVar("Result")

_SAMPLE_ROWS = 10_000
_ROWS_NAMED = 1000
_TEXT_ROWS = 256
_MOST_THREADS = 16  # Past this the one thread that reads and writes sets the pace, and more only hold more blocks.


@dataclass(slots=True)
class Tally:
    """What became of the rows read so far."""

    rows: int = 0
    empty_rows: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # By cause.
    first_rejected: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # Row numbers.
    first_error: str | None = None
    sampled: int | None = None  # How many of the usable rows a fit learnt from, if not from all.

    @property
    def usable(self) -> int:
        return self.rows - self.rejected.total()

    def add(self, rows: Rows) -> None:
        for row, (cause, error) in sorted(rows.rejections.items()):
            self.rejected[cause] += 1
            self.first_error = self.first_error or error
            if self.rejected[cause] <= _ROWS_NAMED:
                self.first_rejected[cause].append(self.rows + row + 1)
        self.rows += len(rows)
        self.empty_rows += rows.block.empty_rows


class Reader:
    """An open file whose features are chosen. `on_progress` gets the rows read, and their share where it is known."""

    def __init__(
        self, path: Path, source: InputConfig, options: ReadOptions, fitted: FeatureSpec | None, closing: ExitStack
    ) -> None:
        self.path, self._options, self._closing = path, options, closing
        self.tally = Tally()
        self._expected_rows = 0.0
        self.on_progress: Callable[[int, float | None], None] = lambda rows, share: None
        with explained(path, options):
            paths = _with_paths_of(fitted, source) if fitted else source
            table = open_table(path, paths, replace(options, text_column=paths.text), closing)
            first = next((block for piece in table.pieces if (block := piece()).cells.height), None)
            if first is None:
                raise UsageError("it has no rows")
            self.sample = _sample_of(first)  # The rows by which the columns are judged.
            self.selection = select(table, self.sample, source, options, fitted)
        self.header = table.header or first.cells.columns
        self.has_header = table.header is not None
        self._pieces = chain([lambda: first], table.pieces)
        if recorded := self.selection.features.embedder:
            embedder_of(recorded)  # If that fails, it should before any output.
            self._pieces = chain.from_iterable(_in_slices(piece()) for piece in self._pieces)

    def read(self, work: Callable[[Rows], Result]) -> Iterator[tuple[Rows, Result]]:
        """Each block in order, with what `work` made of it on some thread. `tally` counts a block once it is left."""
        threads = min(available_cpus(), _MOST_THREADS)
        pool = self._closing.enter_context(ThreadPoolExecutor(threads))
        running: deque[Future[tuple[Rows, Result]]] = deque()

        def job(piece: Piece) -> tuple[Rows, Result]:
            with explained(self.path, self._options):
                block = piece()
            rows = extract(block, self.selection)
            return rows, work(rows)

        while True:
            with explained(self.path, self._options):
                while len(running) <= threads and (piece := next(self._pieces, None)):
                    running.append(pool.submit(job, piece))
            if not running:
                return
            rows, result = running.popleft().result()
            if rows.block.progress and len(rows):
                self._expected_rows = (self.tally.rows + len(rows)) / rows.block.progress
            note_names(rows, self.selection.features)
            yield rows, result
            self.tally.add(rows)
            self.on_progress(self.tally.rows, self.share_of(self.tally.rows))

    def share_of(self, rows: int) -> float | None:
        """About how much of the file so many rows are. Unknown for a pipe."""
        return rows / self._expected_rows if self._expected_rows else None

    def require_usable_rows(self) -> None:
        if not self.tally.usable:
            raise UsageError(f"{self.path}: every row was rejected, the first because {self.tally.first_error}")


def _with_paths_of(fitted: FeatureSpec, source: InputConfig) -> InputConfig:
    """So that a file of events is read as the model's were, where the config says nothing else."""
    features = fitted.vector_field or fitted.names or source.features
    paths = {"root": fitted.root, "features": features, "categorical": fitted.categorical, "text": fitted.text}
    paths["group"] = fitted.group
    return source.model_copy(update={key: paths[key] for key in paths.keys() - source.model_fields_set})


def _in_slices(block: Block) -> Iterator[Piece]:
    """A text's vector is far larger than the text, and slow to make."""
    height = block.cells.height
    for start in range(0, max(height, 1), _TEXT_ROWS):
        cells, is_last = block.cells.slice(start, _TEXT_ROWS), start + _TEXT_ROWS >= height
        faults = {row - start: fault for row, fault in block.faults.items() if 0 <= row - start < _TEXT_ROWS}
        yield partial(Block, cells, faults, block.empty_rows * is_last, block.progress if is_last else None)


def _sample_of(block: Block) -> pl.DataFrame:
    sound = np.ones(block.cells.height, np.bool_)
    sound[list(block.faults)] = False
    return (block.cells.filter(sound) if sound.any() else block.cells).head(_SAMPLE_ROWS)


@contextmanager
def open_reader(
    path: Path, source: InputConfig, options: ReadOptions | None = None, fitted: FeatureSpec | None = None
) -> Iterator[Reader]:
    """Open `path` (`-` is standard input) and choose its features: those of a `fitted` model, if one is given."""
    # Once it has freed a buffer this large, glibc keeps smaller ones for reuse. Without that every block's buffers
    # are fresh pages, and the faults cost a quarter of the reading.
    np.empty(30 * MIB, np.uint8)
    with ExitStack() as closing:
        yield Reader(path, source, options or ReadOptions(), fitted, closing)
