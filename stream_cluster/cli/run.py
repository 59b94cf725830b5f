"""`run`: the worker, until it is told to stop."""

from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import until_signalled, with_config

if TYPE_CHECKING:
    from stream_cluster.config import Config


@click.command()
@with_config
def run(config: "Config") -> None:
    """Label the input topic, and refit as it goes.

    SIGTERM or Ctrl-C finishes the writes in flight, commits and leaves the group.
    """

    async def work() -> None:
        import gc

        from stream_cluster.runtime.allocator import return_large_blocks
        from stream_cluster.worker.lifecycle import Worker

        return_large_blocks()
        worker = Worker(config)
        gc.freeze()  # A full collection would walk all that Numba loaded, and labels would wait for it.
        await worker.run()

    until_signalled(work)
