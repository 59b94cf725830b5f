"""How a connection waits for its broker, which is a stand-in on a real socket."""

import asyncio
import struct
import sys
from contextlib import asynccontextmanager, closing
from unittest.mock import Mock

import pytest
from aiokafka.protocol.fetch import FetchRequest_v11

from stream_cluster.errors import Unavailable
from stream_cluster.kafka.client.connection import Address, _Connection

FETCH = FetchRequest_v11()


@asynccontextmanager
async def answering(*bodies, piece=1, pause_s=0.0, cut=None):
    """A connection to a broker that answers with these in turn, a piece at a time."""

    async def serve(reader, writer):
        with closing(writer):
            for correlation, body in enumerate(bodies, 1):
                await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
                response = (struct.pack(">ii", 4 + len(body), correlation) + body)[:cut]
                for start in range(0, len(response), piece):
                    await asyncio.sleep(pause_s)
                    writer.write(response[start : start + piece])
            await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        address = Address(*server.sockets[0].getsockname())
        transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, *address)
        with closing(_Connection(Mock(versions={FETCH.API_KEY: (0, 11)}), transport, address)) as connection:
            yield connection


async def ask(connection, timeout_s):
    return (await connection.exchange(FETCH, [b""], None, timeout_s))[4:].tobytes()


@pytest.mark.parametrize("piece", [1, 10_000])
async def test_a_response_may_take_any_time_while_it_keeps_coming(piece):
    async with answering(bytes(50 * piece), piece=piece, pause_s=0.04) as connection:
        assert await ask(connection, 0.5) == bytes(50 * piece)


@pytest.mark.parametrize("sent", [0, 10])
async def test_a_broker_that_falls_silent_is_given_up(sent):
    async with answering(b"a body", cut=sent) as connection:
        with pytest.raises(Unavailable, match="gave no answer"):
            await ask(connection, 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked to hold packets back")
async def test_large_responses_wake_the_reader_seldom_and_hold_up_no_small_one():
    bodies = [bytes([size % 251]) * size for size in (3 << 20, 5, 600_001, 32 << 10, 0)]
    async with answering(*bodies, piece=4096) as connection:
        connection.buffer_updated = Mock(wraps=connection.buffer_updated)
        assert [await ask(connection, 10) for _ in bodies] == bodies
        assert connection.buffer_updated.call_count < sum(map(len, bodies)) / 4096 / 10
