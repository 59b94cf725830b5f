"""A file's rows as events on the input topic."""

import asyncio
import time

from stream_cluster.config import Config
from stream_cluster.files.columns.extraction import event_ids
from stream_cluster.files.reader import Reader
from stream_cluster.files.writers.event_fields import EventFields
from stream_cluster.formats.event_writer import encode_events
from stream_cluster.kafka.producer.event_sender import EventSender

_BURST_SECONDS = 0.02
_BURST_EVENTS = 8192


async def send_rows(reader: Reader, config: Config, *, rate: float | None, spread: bool) -> None:
    """Send the usable rows, `rate` a second at most: to partition 0, in order, unless `spread` over them all.

    The rows of a table go under their ids as keys, which choose the partitions.
    """

    fields = EventFields(reader, config.input)

    def encode_next() -> list[tuple[object, bytes]] | None:
        if (block := next(blocks, None)) is None:
            return None
        rows, values = block
        texts = {field: cells.filter(rows.usable).to_list() for field, cells in rows.categories.items()}
        ids = event_ids(rows, reader.selection, reader.tally.rows).tolist()
        vectors = values[:, : reader.selection.features.numeric]
        return list(zip(ids, encode_events(config.input, ids, vectors, fields.of(rows) | texts), strict=True))

    # Progress follows the events sent, which under a low rate are far behind the rows read.
    show_progress, reader.on_progress = reader.on_progress, lambda rows, share: None
    blocks = reader.read(lambda rows: rows.usable_values())
    events = encode_next()  # Before connecting, so that a file or a format that can't be sent creates no topic.
    while events == []:
        events = encode_next()
    if events is None:
        reader.require_usable_rows()

    burst = min(max(int(rate * _BURST_SECONDS), 1), _BURST_EVENTS) if rate else _BURST_EVENTS
    async with EventSender(config) as sender:
        began, sent = time.monotonic(), 0
        while events is not None:
            # Spread over enough bursts that a small file, too, reaches many partitions.
            step = min(burst, max(len(events) // 64, 1)) if spread else burst
            upcoming = asyncio.get_running_loop().run_in_executor(None, encode_next)
            for start in range(0, len(events), step):
                if rate:
                    await asyncio.sleep(began + sent / rate - time.monotonic())
                ids, values = zip(*events[start : start + step], strict=True)
                keys = [str(each).encode() for each in ids] if sender.needs_keys else []
                await sender.send(values, None if spread else 0, keys)
                sent += len(values)
                show_progress(sent, reader.share_of(sent))
            events = await upcoming
