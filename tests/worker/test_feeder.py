import time
from contextlib import aclosing

import msgpack
import numpy as np

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.worker.trainer.feeder import Feeder

EVENTS, WIDTH = 1200, 2048  # So wide that a take needs several reads.


async def test_partitions_are_merged_by_time_and_positions_follow_the_rows_taken(kafka, topic):
    kafka.create(topic, 3)
    producer, began_ms = kafka.producer(), int(time.time() * 1000) - 10 * EVENTS
    partitions = np.random.default_rng(0).choice(3, EVENTS, p=[0.7, 0.25, 0.05])
    for number, partition in enumerate(partitions.tolist()):
        event = msgpack.packb({"id": number, "features": [number] * WIDTH})
        producer.produce(topic, event, partition=partition, timestamp=began_ms + 10 * number)
    assert producer.flush(60) == 0

    config = Config(kafka={"bootstrap_servers": kafka.bootstrap}, input={"topic": topic}, model={"k": 2})
    with KafkaClient(config.kafka, patience_s=60) as client:
        await client.partitions(topic)
        async with aclosing(Feeder(client, config, FeatureSpec.of_input(config.input, vector_length=WIDTH))) as feeder:
            await feeder.begin(dict(enumerate(map(range, np.bincount(partitions).tolist()))))
            taken = 0
            for count in (1, 500, 7, 300, 392):
                assert not feeder.is_done
                rows = await feeder.take(count, stride=1)
                assert rows.event_ids.tolist() == rows.values[:, -1].tolist() == [*range(taken, taken + count)]
                taken += count
                assert feeder.positions == dict(enumerate(np.bincount(partitions[:taken], minlength=3).tolist()))
            assert feeder.is_done
