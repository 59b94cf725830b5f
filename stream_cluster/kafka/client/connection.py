"""Connections that aiokafka opens and authenticates, and that then receive straight into the caller's buffer."""

import asyncio
import io
import socket
import struct
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka.errors import KafkaError

from stream_cluster.errors import StreamClusterError, Unavailable
from stream_cluster.kafka.client.internals import Handshake
from stream_cluster.kafka.client.security import Credentials
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes

CLIENT_ID = "stream-cluster"
CONNECT_TIMEOUT_S = 10
REQUEST_TIMEOUT_S = 20

_PREFIX = struct.Struct(">ii")  # A response's size and its correlation id.
_JOIN_BELOW_BYTES = 32 * 1024  # Copying a smaller part costs less than a system call for it.
_MOST_LOW_WATER_BYTES = 512 * 1024  # With more, the broker would be kept waiting for room.
_HELD_BY_TLS_BYTES = 32 * 1024  # TLS keeps a record that has come in part. Whole ones it hands on without a wake-up.

Part = bytes | memoryview


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class _Connection(asyncio.BufferedProtocol):
    """Carries one request at a time, as a broker serves them."""

    _timer: asyncio.TimerHandle

    def __init__(self, handshake: Handshake, transport: asyncio.Transport, address: Address) -> None:
        self.versions = handshake.versions
        self._handshake, self._transport, self._address = handshake, transport, address
        self._own_buffer = self._buffer = Buffer()
        self._filled = self._correlation = 0
        self._socket, self._low_water = transport.get_extra_info("socket"), 1
        self._answer: asyncio.Future[int] | None = None
        transport.set_protocol(self)

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def close(self) -> None:
        if self.is_open:
            self._transport.abort()

    async def exchange(self, kind: Any, body: Sequence[Part], into: Buffer | None, timeout_s: float) -> Bytes:
        """Send a request of aiokafka's class `kind`, and return the response from its correlation id on."""
        oldest, newest = self.versions.get(kind.API_KEY, (0, -1))
        if not oldest <= kind.API_VERSION <= newest:
            raise StreamClusterError(f"{self._address} lacks {type(kind).__name__}: Kafka 2.5 or later is needed")
        self._correlation = (self._correlation + 1) % 2**31
        header = kind.build_request_header(self._correlation, CLIENT_ID).encode()
        self._buffer, self._filled = into or self._own_buffer, 0
        self._answer = asyncio.get_running_loop().create_future()
        self._watch(timeout_s)
        try:
            self._write([struct.pack(">i", len(header) + sum(map(len, body))), header, *body])
            end = await self._answer
            return self._buffer.array[4:end]
        except BaseException:
            self.close()  # A late answer would be taken for that of the next request.
            raise
        finally:
            self._timer.cancel()
            self._buffer, self._filled = self._own_buffer, 0

    def _watch(self, timeout_s: float, filled_before: int = -1) -> None:
        """Only a whole span of silence is a fault: over a slow link, a large response would never come in time."""
        if self._filled == filled_before:
            self._fail(f"gave no answer in {timeout_s:.0f} s")
        else:
            self._wake_for(0)  # Or the bytes that the socket holds back would look like silence.
            self._timer = asyncio.get_running_loop().call_later(timeout_s, self._watch, timeout_s, self._filled)

    def _write(self, parts: list[Part]) -> None:
        small: list[Part] = []
        for part in parts:
            if len(part) < _JOIN_BELOW_BYTES:
                small.append(part)
            elif self.is_open:
                self._transport.write(b"".join(small))
                self._transport.write(part)
                small.clear()
        if self.is_open:
            self._transport.write(b"".join(small))

    def _fail(self, what: str) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(Unavailable(f"the broker at {self._address} {what}"))
        self.close()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer.array.data[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < _PREFIX.size:
            return
        size, correlation = _PREFIX.unpack_from(self._buffer.array.data)
        if correlation != self._correlation or not self._answer or self._answer.done():
            self._fail("answered out of turn")
            return
        missing = size + 4 - self._filled
        self._wake_for(missing)
        if missing > 0:
            self._buffer.grow(size + 5, keep=self._filled)  # asyncio refuses an empty buffer, so one byte is spare.
        else:
            self._answer.set_result(size + 4)

    def _wake_for(self, missing: int) -> None:
        """Sleep through most of what is missing, as a turn of the event loop costs as much as a packet's records."""
        low_water = min(max(missing - _HELD_BY_TLS_BYTES, 1), _MOST_LOW_WATER_BYTES)
        # Linux grows the socket's buffer to fit, and wakes the reader anyway if it is full.
        if low_water != self._low_water and self.is_open and sys.platform == "linux":
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, low_water)
            self._low_water = low_water

    def connection_lost(self, exc: Exception | None) -> None:
        self._handshake.close()
        is_at_once = self._correlation == 1 and not self._filled
        self._fail("closed the connection" + (" at once: does it need SASL?" if is_at_once else ""))


class ConnectionPool:
    """A connection of its own to each broker, so that one user's long poll holds up no other's request."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._connections: dict[Address, _Connection] = {}
        self._locks: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    async def _connection(self, address: Address) -> _Connection:
        if address in self._connections and self._connections[address].is_open:
            return self._connections[address]
        handshake = Handshake(*address, client_id=CLIENT_ID, **self._credentials.options())
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                _, writer = await handshake.connect()
        except StreamClusterError:
            raise  # From the token provider, and worded already.
        except (OSError, ValueError, KafkaError) as error:
            raise self._credentials.explain(error, str(address)) from None
        connection = self._connections[address] = _Connection(handshake, writer.transport, address)
        await handshake.stop_reading()
        return connection

    async def exchange(self, address: Address, kind: Any, body: Sequence[Part], into: Buffer | None = None) -> Bytes:
        """Send an encoded request. The response, after its header, is valid until its buffer's next use."""
        async with self._locks[address]:
            connection = await self._connection(address)
            return (await connection.exchange(kind, body, into, REQUEST_TIMEOUT_S))[4:]

    async def request(self, address: Address, request: Any, timeout_s: float = REQUEST_TIMEOUT_S) -> Any:
        """Send one of aiokafka's requests, in its own version or else the newest that both sides know."""
        async with self._locks[address]:
            connection = await self._connection(address)
            if hasattr(request, "prepare"):
                request = request.prepare(connection.versions)
            response = io.BytesIO((await connection.exchange(request, [request.encode()], None, timeout_s)).data)
        request.parse_response_header(response)
        return request.RESPONSE_TYPE.decode(response)
