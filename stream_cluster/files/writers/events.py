"""A file's rows as events on the input topic."""

import asyncio
import time
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from stream_cluster.config import Config
from stream_cluster.files.columns.extraction import Rows
from stream_cluster.files.columns.row_ids import event_ids, table_keys
from stream_cluster.files.reader import Reader
from stream_cluster.files.writers.event_fields import EventFields
from stream_cluster.formats.event_writer import encode_events
from stream_cluster.kafka.producer.event_sender import EventSender

_BURST_SECONDS = 0.02
_BURST_EVENTS = 8192


class _Events(NamedTuple):
    ids: list[object]
    values: list[bytes]


async def send_rows(reader: Reader, config: Config, *, rate: float | None, spread: bool) -> None:
    """Send the usable rows, `rate` a second at most: to partition 0, in order, unless `spread` over them all.

    The rows of a table go under their ids as keys, which choose the partitions.
    """

    fields, selection = EventFields(reader, config.input), reader.selection

    def encode(rows: Rows) -> _Events:
        texts = {field: cells.filter(rows.usable).to_list() for field, cells in rows.categories.items()}
        ids = event_ids(rows, selection, reader.tally.rows).tolist()
        vectors = rows.usable_values()[:, : selection.features.numeric]
        return _Events(ids, encode_events(config.input, ids, vectors, fields.of(rows) | texts, fields.titles))

    def encode_next() -> _Events | None:
        if (rows := next(blocks, None)) is None:
            return None
        if sender.needs_keys and selection.id:
            table_keys(rows, selection.id)
        return encode(rows)

    # Progress follows the events sent, which under a low rate are far behind the rows read.
    show_progress, reader.on_progress = reader.on_progress, lambda rows, share: None
    blocks: Iterator[Rows] = (rows for rows, _ in reader.read(lambda rows: None))
    # A trial before connecting, so that a file or a format that can't be sent creates no topic.
    for first in blocks:
        if encode(first).values:
            blocks = chain([first], blocks)
            break
    else:
        reader.require_usable_rows()

    burst = min(max(int(rate * _BURST_SECONDS), 1), _BURST_EVENTS) if rate else _BURST_EVENTS
    async with EventSender(config) as sender:
        began, sent, events = time.monotonic(), 0, encode_next()
        while events is not None:
            # Spread over enough bursts that a small file, too, reaches many partitions.
            step = min(burst, max(len(events.values) // 64, 1)) if spread else burst
            upcoming = asyncio.get_running_loop().run_in_executor(None, encode_next)
            for start in range(0, len(events.values), step):
                if rate:
                    await asyncio.sleep(began + sent / rate - time.monotonic())
                ids, values = events.ids[start : start + step], events.values[start : start + step]
                keys = [str(each).encode() for each in ids] if sender.needs_keys else []
                await sender.send(values, None if spread else 0, keys)
                sent += len(values)
                show_progress(sent, reader.share_of(sent))
            events = await upcoming
    reader.require_usable_rows()
