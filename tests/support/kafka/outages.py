"""Brokers of a test's own, which it may kill and freeze."""

import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from stream_cluster.local.brokers import LocalBrokers, Node, local_brokers


def brokers_to_strike(count: int = 1) -> AbstractContextManager[LocalBrokers]:
    """They notice a dead member, broker or transaction within seconds, so that a test need not wait long."""
    properties = {
        "min.insync.replicas": count // 2 + 1,
        "group.min.session.timeout.ms": 1000,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 4000,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
        "leader.imbalance.check.interval.seconds": 10,
    }
    return local_brokers(count, properties=properties)


@contextmanager
def killed(node: Node) -> Iterator[None]:
    node.kill()
    try:
        yield
    finally:
        node.start()


@contextmanager
def frozen(node: Node) -> Iterator[None]:
    """The broker stops answering, with every connection left open."""
    os.kill(node.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(node.pid, signal.SIGCONT)
