"""The settings of a local broker, whether it runs from jars or in a container."""

STARTED = "Kafka Server started"
START_TIMEOUT_S = 180


def broker_properties(brokers: int) -> dict[str, object]:
    """Kafka's defaults, but for those that slow the first group and the first transaction of a new, small cluster."""
    replicas = min(brokers, 3)
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "default.replication.factor": replicas,
        "offsets.topic.replication.factor": replicas,
        "offsets.topic.num.partitions": brokers,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": replicas // 2 + 1,
        "transaction.state.log.num.partitions": brokers,
        "share.coordinator.state.topic.replication.factor": replicas,
        "share.coordinator.state.topic.min.isr": replicas // 2 + 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
        # The system sizes socket buffers better than Kafka's fixed 100 KiB.
        "socket.send.buffer.bytes": -1,
        "socket.receive.buffer.bytes": -1,
    }
