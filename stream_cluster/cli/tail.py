"""`tail`: labels as JSON lines."""

from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import to_json, until_signalled, with_config

if TYPE_CHECKING:
    from stream_cluster.config import Config


@click.command()
@click.option("--from-beginning", is_flag=True, help="Start at the oldest label, not at the next new one.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N labels.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@with_config
def tail(config: "Config", from_beginning: bool, count: int | None) -> None:
    """Print labels as JSON lines, as they arrive."""
    until_signalled(lambda: _tail(config, from_beginning, count))


async def _tail(config: "Config", from_beginning: bool, count: int | None) -> None:
    from contextlib import aclosing

    from stream_cluster.formats.labels.reader import LabelReader
    from stream_cluster.kafka.consumer.tail import read_topic

    reader, printed = LabelReader(config), 0
    blocks = read_topic(config.kafka, config.labels_topic, from_beginning=from_beginning, follow=True)
    try:
        async with aclosing(blocks):
            async for records in blocks:
                values = list(filter(None, records.values.items()))[: count and count - printed]
                click.echo("".join([to_json(await reader.read(value)) + "\n" for value in values]), nl=False)
                if (printed := printed + len(values)) == count:
                    return
    finally:
        await reader.close()
