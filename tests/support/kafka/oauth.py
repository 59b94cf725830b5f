"""Token providers, for a broker whose validator takes unsigned tokens."""

import base64
import json
import threading
import time

TOKEN_PREFIX = base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
CLIENT_SECRET = "oauth-client-secret-7c1"


def _token(lifetime_s: float) -> str:
    now = time.time()
    claims = json.dumps({"sub": "trusted", "iat": now - 7200, "exp": now + lifetime_s})
    return f"{TOKEN_PREFIX}.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}."


class Valid:
    def token(self) -> str:
        return _token(3600)


class ShortLived:
    """A connection lasts no longer than its token."""

    issued = 0

    async def token(self) -> str:
        type(self).issued += 1
        return _token(3)

    def extensions(self) -> dict[str, str]:
        return {"logicalCluster": "test"}


class Expired:
    def token(self) -> str:
        return _token(-3600)


class Failing:
    def token(self) -> str:
        raise ConnectionError(f"the token request with client_secret={CLIENT_SECRET} failed")


class Hanging:
    def token(self) -> None:
        threading.Event().wait()


class Paired:
    """Returns what some signers do: the token and its expiry."""

    def token(self) -> tuple[str, float]:
        return _token(3600), time.time() + 3600
