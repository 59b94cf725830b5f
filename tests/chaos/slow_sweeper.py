"""The command, but relabelling slowly, so that a fault can be dealt in the midst of it."""

import asyncio

from stream_cluster.cli import main
from stream_cluster.worker.table.session import TableSession

_rewrite = TableSession._rewrite


async def _rewrite_slowly(self, records) -> None:
    await _rewrite(self, records)
    await asyncio.sleep(len(records) / 10_000)


if __name__ == "__main__":
    TableSession._rewrite = _rewrite_slowly
    main()
