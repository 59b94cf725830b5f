"""The only module that touches aiokafka's private names. Check it first when aiokafka is upgraded."""

import asyncio
from typing import Any

from aiokafka import errors as codes
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.group import HeartbeatRequest

from stream_cluster.runtime.tasks import cancel

_CANCEL_AGAIN_S = 0.05


class _Secret(bytes):
    """Goes over the wire as it is. aiokafka logs the `repr` of a short payload, and a slice of a long one."""

    def __repr__(self) -> str:
        return "<secret>"

    def __getitem__(self, _: object) -> Any:
        return b"<secret>"


class _BearerAuthenticator(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        # A broker refuses a token with a challenge, not an error (RFC 7628), and aiokafka takes any answer for a yes.
        if payload:
            raise codes.SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)


class Handshake(AIOKafkaConnection):  # type: ignore[misc]
    """aiokafka's connection, which here notices a refused token and keeps credentials out of its debug log."""

    @property
    def versions(self) -> dict[int, tuple[int, int]]:
        """The oldest and newest version of each request that the broker knows."""
        return dict(self._versions)

    def authenticator_oauth(self) -> Any:
        return _BearerAuthenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if isinstance(request, SaslAuthenticateRequest):
            request = SaslAuthenticateRequest(_Secret(request._payload))
        return super().send(request, expect_response)

    async def stop_reading(self) -> None:
        """End aiokafka's reader, once another protocol has taken over the transport."""
        await cancel(self._read_task)


class CoordinatorClient:
    """The private part of what aiokafka's group coordinator calls on its client."""

    async def force_metadata_update(self) -> None:
        raise NotImplementedError

    async def _maybe_wait_metadata(self) -> None:
        await self.force_metadata_update()


def heartbeat_sender(request: HeartbeatRequest) -> tuple[int, str]:
    """The generation and the member id in a heartbeat."""
    return request._generation_id, request._member_id


async def stop_coordinator(coordinator: GroupCoordinator) -> None:
    """End its tasks at once. Its own `close` would wait for a rebalance, or for a lost broker."""
    while not coordinator._coordination_task.done():
        # A cancellation is lost if it comes while that task waits for one of its helpers to stop.
        coordinator._coordination_task.cancel()
        await asyncio.wait([coordinator._coordination_task], timeout=_CANCEL_AGAIN_S)
    await cancel(coordinator._coordination_task, coordinator._heartbeat_task, coordinator._commit_refresh_task)
