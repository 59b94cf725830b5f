"""When a connection gives up on its broker, which is a stand-in here."""

import asyncio
import struct
from unittest.mock import Mock

import pytest
from aiokafka.protocol.fetch import FetchRequest_v11

from stream_cluster.errors import Unavailable
from stream_cluster.kafka.client.connection import Address, _Connection

TIMEOUT_S = 0.2
RESPONSE = struct.pack(">ii", 16, 1) + b"twelve bytes"


async def exchange_that_gets(response):
    """A byte at a time, which takes several timeouts in all."""
    kind, transport = FetchRequest_v11(), Mock(is_closing=lambda: False)
    connection = _Connection(Mock(versions={kind.API_KEY: (0, 11)}), transport, Address("broker", 9092))
    exchange = asyncio.create_task(connection.exchange(kind, [b""], None, TIMEOUT_S))
    for byte in response:
        await asyncio.sleep(TIMEOUT_S / 5)
        connection.get_buffer(1)[0] = byte
        connection.buffer_updated(1)
    return await exchange


async def test_a_response_may_take_any_time_while_it_keeps_coming():
    assert bytes(await exchange_that_gets(RESPONSE)) == RESPONSE[4:]


@pytest.mark.parametrize("sent", [0, 10])
async def test_a_broker_that_falls_silent_is_given_up(sent):
    with pytest.raises(Unavailable, match="broker:9092 gave no answer"):
        await exchange_that_gets(RESPONSE[:sent])
