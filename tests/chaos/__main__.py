import shutil
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from tests.chaos import table
from tests.chaos.campaign import Campaign, Plan, deal
from tests.support.kafka.broker import Judge
from tests.support.kafka.outages import brokers_to_strike
from tests.support.workers import Deployment

_DELIVERIES = ("at-least-once", "exactly-once")


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=0, help="Fixes the stream and the order of the faults.")
@click.option("--faults", default=55, type=click.IntRange(1), help="For each delivery.")
@click.option("--events", default=5_000_000, type=click.IntRange(1), help="At least so many, for each delivery.")
@click.option("--delivery", "deliveries", default=_DELIVERIES, type=click.Choice(_DELIVERIES), multiple=True)
@click.option("--brokers", default=3, type=click.Choice([1, 3]), help="With three, leaders are lost and frozen too.")
@click.option("--minutes", default=30.0, help="For each delivery: deal no further fault after this long.")
@click.option("--table", "is_table", is_flag=True, help="Make the input a table, and strike while it is relabelled.")
@click.option("--groups", default=0, type=click.IntRange(0, 100), help="Give each of so many groups its own model.")
def main(
    seed: int,
    faults: int,
    events: int,
    deliveries: tuple[str, ...],
    brokers: int,
    minutes: float,
    is_table: bool,
    groups: int,
) -> None:
    """Strike three workers and their brokers under load, then audit all that they wrote. Exit 1 on any breach."""
    if groups and is_table:
        raise click.UsageError("the audit of a table knows no groups")
    for turn, delivery in enumerate(deliveries):
        folder = Path(tempfile.mkdtemp(prefix="stream-cluster-chaos-"))
        click.echo(f"{delivery}, seed {seed}. After a failure, the workers' logs stay in {folder}")
        plan = Plan(deal(faults, brokers, seed + turn), events, delivery, seed + turn, groups=groups)
        kind, plan = (table.TableCampaign, replace(plan, command=table.COMMAND)) if is_table else (Campaign, plan)
        with (
            brokers_to_strike(brokers) as cluster,
            closing(Deployment(Judge(cluster.bootstrap), "chaos", folder)) as deployment,
        ):
            audit = kind(cluster, deployment, plan, click.echo).run(60 * minutes)
        for name, count in audit.figures.items():
            click.echo(f"{count:>12,} {name}")
        if audit.breaches:
            sys.exit("FAILED: " + ", ".join(f"{count:,} {name}" for name, count in audit.breaches.items()))
        click.echo("passed: nothing lost, out of order or mislabelled; one model history; no worker ended or stalled")
        shutil.rmtree(folder)


main()
