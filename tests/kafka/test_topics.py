import pytest

from stream_cluster.kafka.admin.topics import Topic


@pytest.mark.parametrize("key", ["message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"])
@pytest.mark.parametrize(("stated", "used"), [(3_600_000, 3_590_000), (1000, 900), (0, 0)])
def test_a_timestamp_must_still_be_in_range_when_the_broker_judges_it(key, stated, used):
    assert Topic("labels", 1, {key: str(stated)}).timestamp_tolerance_ms("before") == used
