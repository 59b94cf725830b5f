import asyncio
from contextlib import aclosing

from confluent_kafka.admin import NewPartitions

from stream_cluster.config import KafkaConfig
from stream_cluster.kafka.consumer import tail


async def test_following_a_topic_takes_up_a_partition_that_is_added(kafka, topic, monkeypatch):
    def write(partition, value):
        producer = kafka.producer()
        producer.produce(topic, value, partition=partition)
        assert not producer.flush(30)

    monkeypatch.setattr(tail, "_PARTITION_CHECK_S", 0)
    kafka.create(topic)
    write(0, b"old")
    blocks = tail.read_topic(KafkaConfig(bootstrap_servers=kafka.bootstrap), topic, from_beginning=True, follow=True)
    async with aclosing(blocks), asyncio.timeout(60):
        assert list((await anext(blocks)).values.items()) == [b"old"]
        kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        while len(kafka.partitions(topic)) < 2:
            await asyncio.sleep(0.05)
        write(1, b"new")
        assert list((await anext(blocks)).values.items()) == [b"new"]
