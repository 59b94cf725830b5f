"""A table's moves in each output format, and the ids of deleted rows."""

import json
from io import BytesIO

import fastavro
import msgpack
import numpy as np
import pytest

from stream_cluster import Config
from stream_cluster.config import InputConfig
from stream_cluster.errors import StreamClusterError
from stream_cluster.formats.avro.moves import MOVE_SCHEMA
from stream_cluster.formats.deletions import DeletedIds
from stream_cluster.formats.labels.moves import NO_CLUSTER, Moves, MoveSerializer
from stream_cluster.kafka.records.columns import Column
from stream_cluster.worker.table.changelog import output_codec
from tests.support.formats.codecs import codec_of, decode

READERS = {
    "msgpack": msgpack.unpackb,
    "json": json.loads,
    "avro": lambda value: fastavro.schemaless_reader(BytesIO(value[5:]), MOVE_SCHEMA),
}


@pytest.mark.parametrize("format", READERS)
async def test_moves_are_written_in_the_labels_format_and_read_back(registry, format):
    source = {"topic": "rows", "schema_registry": {"url": registry.url}}
    config = Config(input=source, output={"format": format, "moves_topic": "moves"})
    values = [msgpack.packb({"id": id_, "features": [0]}) for id_ in (7, "stays", "é")]
    moves = Moves(np.array([NO_CLUSTER, 1, 2, 300]), np.array([-1, 1, 5, NO_CLUSTER]), np.array([0, 0, 1, 0], bool))
    serializer, codec = MoveSerializer(config), output_codec(config, "moves", ("to", "model"))
    await serializer.prepare()
    written = Column(*serializer.encode(moves, 18, decode(codec_of(1), *values, None), {3: 9}))
    written = Column(written.data, written.spans[[0, 2, 3]])
    assert list(map(READERS[format], written.items())) == [
        {"id": 7, "from": None, "to": -1, "cause": "event", "model": 18},
        {"id": "é", "from": 2, "to": 5, "cause": "model", "model": 18},
        {"id": 9, "from": 300, "to": None, "cause": "event", "model": 18},
    ]
    await codec.prepare(*written, for_labels=False)
    np.testing.assert_array_equal(codec.decode(*written).rows, [[-1, 18], [5, 18], [np.nan, 18]])
    await serializer.close()
    await codec.close()


async def test_a_refused_schema_names_the_setting_of_the_moves_topic(registry):
    registry.failure = 409
    source = {"topic": "rows", "schema_registry": {"url": registry.url}}
    serializer = MoveSerializer(Config(input=source, output={"format": "avro", "moves_topic": "moves"}))
    with pytest.raises(StreamClusterError, match=r"choose another output\.moves_topic"):
        await serializer.prepare()
    await serializer.close()


@pytest.mark.parametrize(
    ("living", "its_id", "deleted", "expected"),
    [
        (b"7", 7, b"8", 8),
        (b"7", "7", b"8", "8"),
        (b'{"schema": {}, "payload": {"id": 7}}', 7, b'{"schema": {}, "payload": {"id": 8}}', 8),
        ((7).to_bytes(8), 7, (8).to_bytes(8), 8),
        (b"other", 7, b"8", "from before"),
    ],
)
async def test_a_deleted_rows_id_is_read_as_a_living_ones_would_be(living, its_id, deleted, expected):
    ids = DeletedIds(InputConfig(format="json", root="after"))
    ids.learn(living, its_id)
    assert await ids.of([deleted], [b'{"before": {"id": "from before"}, "after": null}']) == [expected]
