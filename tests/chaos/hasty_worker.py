"""The command, but committing each round before its labels are written: the mistake that the harness must catch."""

import asyncio

from stream_cluster.cli import main
from stream_cluster.worker.labeller.delivery import AtLeastOnce

_SLOW_NETWORK_S = 0.3  # Keeps a write in flight nearly all the time, so that a few kills are sure to hit one.

_write = AtLeastOnce.write


async def _commit_then_write(self, builders, progress) -> None:
    self.acknowledged.update(progress)
    await self.commit("")
    await asyncio.sleep(_SLOW_NETWORK_S)
    await _write(self, builders, progress)


if __name__ == "__main__":
    AtLeastOnce.write = _commit_then_write
    main()
