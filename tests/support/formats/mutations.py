"""Damaged events by the thousand, and quick ways to put them to a kernel."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
from numba import njit

from stream_cluster.formats.blocks import join_present
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import REJECTED, Events, Rejected
from stream_cluster.formats.rows.cells import CUT_SHORT

_BYTES = np.array([bytes([byte]) for byte in range(256)], object)
_TO_THE_END = 1 << 30
_REPLACE, _INSERT, _DELETE, _FLIP, _SPLICE, _APPEND = range(6)


def mutations(
    random: Random, originals: Sequence[bytes], count: int, pieces: Sequence[bytes], token: bytes = b"", kept: int = 0
) -> list[bytes]:
    """Each is an original with one to four changes after its first `kept` bytes.

    A change may put in one of the `pieces` or a part of another event, or replace or double a match of `token`.
    """
    rng = np.random.default_rng(random.getrandbits(64))
    pieces = np.array(pieces, object)
    parts = [
        event[random.choice([kept, random.randrange(len(event))]) :][
            : random.choice([None, random.randrange(len(event))])
        ]
        for event in random.choices(originals, k=count // 10 + 1)
    ]
    parts = np.array(parts, object)
    tokens = [(event, *match.span()) for event in originals for match in re.finditer(token, event, re.DOTALL) if token]
    values, changes = rng.choice(np.array(originals, object), count), rng.choice([1, 1, 1, 2, 4], count)
    for place in np.flatnonzero(rng.random(count) < 0.4 * bool(tokens)).tolist():
        event, start, end = random.choice(tokens)
        piece = random.choice([b"", event[start:end] * 2, random.choice(pieces), random.choice(pieces)])
        values[place], changes[place] = event[:start] + piece + event[random.choice([start, end]) :], changes[place] - 1
    for turn in range(4):
        chosen = np.flatnonzero(changes > turn)
        data, spans = join_present([*values[chosen], b"\0"])
        starts, sizes, many = spans[:-1, 0], np.diff(spans[:-1])[:, 0], len(chosen)
        how = rng.choice([_REPLACE, _REPLACE, _INSERT, _DELETE, _FLIP, _FLIP, _SPLICE, _APPEND], many)
        at = np.where(how == _APPEND, sizes, rng.integers(np.minimum(kept, sizes), sizes + 1))
        deleted, flipped = rng.choice([1, 2, 9, _TO_THE_END], many), data[starts + at] ^ 1 << rng.integers(8, size=many)
        removed = np.select([how == _INSERT, how == _DELETE, how == _SPLICE], [0, deleted, _TO_THE_END], 1)
        added = np.where(
            how == _FLIP, _BYTES[flipped], np.where(how >= _SPLICE, *(rng.choice(x, many) for x in (parts, pieces)))
        )
        added[how == _DELETE] = b""
        changed = zip(values[chosen], at.tolist(), added, (at + removed).tolist(), strict=True)
        values[chosen] = np.array([value[:start] + new + value[end:] for value, start, new, end in changed], object)
    return values.tolist()


def decode_by_kernel(codec: Codec, *values: bytes) -> Events:
    """What the kernel passes on stays REJECTED. The library must refuse what the kernel finds to be cut short."""
    events, _ = codec._decode_known(*join_present(values))
    for index in np.flatnonzero(events.status == CUT_SHORT).tolist():
        try:
            codec._source.parse(values[index])
        except Rejected:
            events.status[index] = REJECTED
        else:
            raise AssertionError(values[index])
    return events


def is_same_row(row: np.ndarray, expected: list[float]) -> bool:
    """Bit for bit, but that any NaN is like any other."""
    return row.tobytes() == np.array(expected).tobytes() or repr(row.tolist()) == repr(expected)


@njit
def each_alone(kernel, data, spans, others):
    """Give a kernel each event as an array of its own, so that a bounds check catches a read past the event's end."""
    for event in range(len(spans)):
        alone = data[spans[event, 0] : spans[event, 1]]
        kernel(alone, np.array([[0, len(alone)]]), *others)


def run_with_bounds_checks(cache: Path, module: str, *arguments: object) -> int:
    """Run one of the modules beside this one, and return the number that it prints."""
    # A cache of its own, since Numba's does not tell kernels with bounds checks from those without.
    checked = {} if os.environ.get("NUMBA_BOUNDSCHECK") else {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", f"{__package__}.{module}", *map(str, arguments)]
    root = Path(__file__).parents[3]
    result = subprocess.run(command, env=os.environ | checked, cwd=root, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return int(result.stdout)
