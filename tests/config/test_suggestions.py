import re

import pytest

from stream_cluster import Config
from stream_cluster.errors import UsageError


@pytest.mark.parametrize(
    ("override", "meant"),
    [
        ("kafka.replication_factor=3", None),
        ("kafka.max_poll_records=3", None),
        ("kafka.acks=all", None),
        ("model.metric=haversine", None),
        ("model.metric=hamming", None),
        ("input.format=jsno", "json"),
        ("kafka.bootstrap_server=a", "kafka.bootstrap_servers"),
        ("kafka.bootstrap.servers=a", "kafka.bootstrap_servers"),
        ("kafka.sasl_password=a", "kafka.sasl_plain_password"),
        ("kafka.username=a", "kafka.sasl_plain_username"),
        ("input.feature=a", "input.features"),
    ],
)
def test_only_a_slip_gets_a_suggestion(override, meant):
    with pytest.raises(UsageError) as caught:
        Config.load(None, [override])
    assert re.findall(r"did you mean (.*)\?", str(caught.value)) == ([meant] if meant else [])
