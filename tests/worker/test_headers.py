import random

import pytest

from stream_cluster.kafka.records.columns import Column, pack_headers, unpack_headers
from stream_cluster.worker.labeller.headers import HeaderFilter

KEPT = [b"traceparent", b"", b"c", b"cell", b"__key_schema_id", b"__Key_TypeId__", b"apicurio.key.globalId"]
DROPPED = [b"__TypeId__", b"__value_schema_id", b"apicurio.value.globalId", b"Content-Type", b"contentType", b"ce_type"]


@pytest.mark.parametrize("seed", range(5))
def test_a_label_inherits_all_headers_but_those_on_the_values_encoding(seed):
    rng = random.Random(seed)
    records = [
        [(rng.choice(KEPT + DROPPED), rng.choice([None, b"", rng.randbytes(200)])) for _ in range(count)]
        for count in rng.choices([0, 1, 3, 70, 200], k=40)
    ]
    inherited = HeaderFilter().inherited(Column.of([pack_headers(headers) for headers in records]))
    assert inherited.items() == [pack_headers([each for each in headers if each[0] in KEPT]) for headers in records]


def test_malformed_headers_give_sound_ones():
    rng, sound = random.Random(0), pack_headers([(b"trace", b"1"), (b"ce_id", b"2"), (b"span", b"3")])
    packed = [sound[:size] for size in range(1, len(sound))] + [rng.randbytes(rng.randint(1, 30)) for _ in range(2000)]
    for before, after in zip(packed, HeaderFilter().inherited(Column.of(packed)).items(), strict=True):
        assert len(after) <= len(before) and len(pack_headers(unpack_headers(after))) <= len(after)
