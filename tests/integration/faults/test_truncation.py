"""An input partition that loses its end and grows again, as after an unclean leader election."""

import os
import signal
from contextlib import closing

from stream_cluster.local.brokers import local_brokers
from tests.support.kafka.broker import Judge
from tests.support.workers import Deployment, blobs, events


def test_the_events_that_replace_a_lost_end_are_labelled_once(tmp_path):
    """One worker is frozen meanwhile, and knows the epoch from its fetches. The other's successor has only a commit."""
    with local_brokers() as brokers:
        [node], kafka = brokers.nodes, Judge(brokers.bootstrap)
        for name in ("frozen", "stopped"):
            (tmp_path / name).mkdir()
        with (
            closing(Deployment(kafka, "frozen", tmp_path / "frozen")) as frozen,
            closing(Deployment(kafka, "stopped", tmp_path / "stopped")) as stopped,
        ):
            kept_bytes = {}
            stopped.configure(output__delivery="exactly-once")
            frozen.configure(kafka__session_timeout="120s")
            for deployment in (frozen, stopped):
                kafka.create(deployment.topic)
                deployment.send(events(blobs(60)[0]))
                [segment] = (node.folder / "data" / f"{deployment.topic}-0").glob("*.log")
                kept_bytes[segment] = segment.stat().st_size
                deployment.send(events(blobs(30)[0], first_id=60))
                deployment.start()
            for deployment in (frozen, stopped):
                # Not by its commits: librdkafka's admin client hangs or crashes while a coordinator is loading.
                deployment.until(lambda each=deployment: len(each.labels()) == 90)
            assert stopped.workers[0].stop() == 0
            frozen.workers[0].process.send_signal(signal.SIGSTOP)

            node.kill()
            for segment, size in kept_bytes.items():
                os.truncate(segment, size)
            node.start()
            for deployment in (frozen, stopped):
                deployment.send(events(blobs(60)[0], first_id=90))
                assert kafka.size(deployment.topic) == 120

            frozen.workers[0].process.send_signal(signal.SIGCONT)
            stopped.start()
            for deployment in (frozen, stopped):
                deployment.until(lambda each=deployment: each.labels()[-1]["id"] == 149)
                assert [label["id"] for label in deployment.labels()] == list(range(150))
                [entry] = deployment.workers[-1].logged("the input was truncated")
                assert (entry["offset"], entry["new_offset"]) == (90, 60)
