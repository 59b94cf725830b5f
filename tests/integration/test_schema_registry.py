"""Events from confluent-kafka's serializers, through a real registry and the real worker."""

import json
import urllib.request
from collections import Counter

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, wrappers_pb2

from tests.support.formats.registry import apicurio
from tests.support.workers import blobs, nearest

EACH = 90


@pytest.fixture(scope="module")
def registry():
    with apicurio() as running:
        yield running


def avro_writer(client, version):
    """Each version adds a field ahead of the others, so that bytes read under the wrong schema would be nonsense."""
    fields = [{"name": f"note{at}", "type": "string", "default": "n"} for at in range(version)]
    fields += [{"name": "id", "type": "long"}, {"name": "x", "type": "double"}, {"name": "y", "type": "double"}]
    return AvroSerializer(client, json.dumps({"type": "record", "name": "Visit", "fields": fields}))


def protobuf_writer(client, version):
    """The event is not the file's first message, and the file refers to another."""
    file = descriptor_pb2.FileDescriptorProto(name="visit.proto", package="shop", syntax="proto3")
    file.dependency.append(wrappers_pb2.DESCRIPTOR.name)
    file.message_type.add(name="Unrelated")
    add = file.message_type.add(name="Visit").field.add
    add(name="id", number=1, type="TYPE_INT64", label="LABEL_OPTIONAL")
    add(name="x", number=2, type="TYPE_DOUBLE", label="LABEL_OPTIONAL")
    add(name="y", number=3, type="TYPE_MESSAGE", type_name=".google.protobuf.DoubleValue", label="LABEL_OPTIONAL")
    for at in range(version):
        add(name=f"note{at}", number=4 + at, type="TYPE_STRING", label="LABEL_OPTIONAL")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    visit = message_factory.GetMessageClass(
        pool.AddSerializedFile(file.SerializeToString()).message_types_by_name["Visit"]
    )
    serialize = ProtobufSerializer(visit, client)
    return lambda event, context: serialize(visit(**event | {"y": {"value": event["y"]}}), context)


@pytest.mark.parametrize(("format", "writer"), [("avro", avro_writer), ("protobuf", protobuf_writer)])
def test_labels_are_right_across_a_schema_change_and_a_registry_restart(deployment, registry, format, writer):
    kafka, client = deployment.kafka, SchemaRegistryClient({"url": registry.url})
    rows, truth = blobs(3 * EACH)
    rows[0] = 0  # Protobuf leaves these off the wire.
    context = SerializationContext(deployment.topic, MessageField.VALUE)
    writers = [writer(client, version) for version in range(3)]
    values = [writers[id // EACH]({"id": id, "x": x, "y": y}, context) for id, (x, y) in enumerate(rows.tolist())]
    assert len({value[:5] for value in values}) == 3

    kafka.create(deployment.topic)
    deployment.configure(
        input__format=format,
        input__features=["x", "y"],
        input__schema_registry__url=registry.url,
        output__format="avro",
    )
    deployment.send(values[:EACH])
    worker = deployment.start()
    deployment.until_caught_up()
    deployment.send(values[EACH : 2 * EACH])
    deployment.until_caught_up()

    registry.stop()
    deployment.send([*values[2 * EACH :], b"\0\0\1\0\0\0"])
    deployment.until(lambda: "Schema Registry" in worker.log)
    assert (kafka.size(deployment.labels_topic), kafka.size(deployment.dead_letter_topic)) == (2 * EACH, 0)
    registry.start()
    deployment.until_caught_up()

    read, labels_context = AvroDeserializer(client), SerializationContext(deployment.labels_topic, MessageField.VALUE)
    labels, models = deployment.labels(lambda value: read(value, labels_context)), deployment.models()
    assert [label["id"] for label in labels] == list(range(3 * EACH))
    assert all(label["cluster"] == nearest(models[label["model"]], rows[[label["id"]]])[0] for label in labels)
    assert (
        sorted(Counter(zip(truth.tolist(), (label["cluster"] for label in labels), strict=True)).values()) == [EACH] * 3
    )
    (dead,) = kafka.read(deployment.dead_letter_topic)
    assert b"does not have schema 65536" in dict(dead.headers())["__connect.errors.exception.message"]
    assert worker.stop() == 0


def test_ids_in_apicurios_headers_reach_every_reader(deployment, registry):
    kafka, api = deployment.kafka, registry.url.replace("ccompat/v6", "registry/v2")

    def create(name, content, references=()):
        request = urllib.request.Request(
            f"{api}/groups/default/artifacts",
            json.dumps({"content": json.dumps(content), "references": list(references)}).encode(),
            {"Content-Type": "application/create.extended+json", "X-Registry-ArtifactType": "AVRO"}
            | {"X-Registry-ArtifactId": f"{deployment.topic}-{name}"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    point = {"type": "record", "name": "Point", "fields": [{"name": name, "type": "double"} for name in "xy"]}
    create("twin", point)  # The same content twice puts the two kinds of id out of step.
    referred = {"name": "Point", "artifactId": create("point", point)["id"], "version": "1"}
    visit = create("visit", {"type": "record", "name": "Stop", "fields": [{"name": "at", "type": "Point"}]}, [referred])
    assert visit["globalId"] != visit["contentId"]

    kafka.create(deployment.topic)
    deployment.configure(
        input__format="avro", input__features=["at.x", "at.y"], input__schema_registry__url=registry.url
    )
    producer, rows = kafka.producer(), blobs(3 * EACH)[0]
    for index, row in enumerate(rows):
        kind = ("globalId", "contentId")[index % 2]
        headers = {f"apicurio.value.{kind}": visit[kind].to_bytes(8), "apicurio.value.encoding": b"BINARY"}
        producer.produce(deployment.topic, row.astype("<f8").tobytes(), headers=headers)
    to_come = {"apicurio.value.globalId": (visit["globalId"] + 1).to_bytes(8)}
    producer.produce(deployment.topic, bytes(16), headers=to_come)
    assert producer.flush(60) == 0

    assert "decode, to 2" in deployment.run("check").stdout
    worker = deployment.start()
    deployment.until_caught_up()
    assert worker.stop() == 0
    assert sorted(Counter(label["cluster"] for label in deployment.labels()).values()) == [EACH] * 3
    create("late", {"type": "record", "name": "Late", "fields": [{"name": "at", "type": point}]})
    deployment.run("dead-letters", "retry")
    assert len(deployment.labels()) == 3 * EACH + 1
