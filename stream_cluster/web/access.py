"""Who may see more than the probes and the metrics."""

import hmac
from base64 import b64decode
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from aiohttp import hdrs, web

from stream_cluster.config.root import HttpConfig

_OPEN_PATHS = ("/live", "/ready", "/metrics")
_PROXY_HEADERS = (hdrs.FORWARDED, hdrs.X_FORWARDED_FOR, "X-Real-IP")  # The peer is then not the client.


def check_access(request: web.Request, http: HttpConfig) -> None:
    """Raise the refusal, unless the path is open, the request is local or it has the token."""
    if request.path in _OPEN_PATHS or _is_local(request):
        return
    if http.token is None:
        raise web.HTTPForbidden(
            text="This is only served at localhost, on the worker's own machine. "
            "From elsewhere, or from outside its container, set http.token and sign in with it.\n"
        )
    if not hmac.compare_digest(_token_in(request), http.token.get_secret_value().encode()):
        raise web.HTTPUnauthorized(
            text="Give http.token as a bearer token, or as the password with any user name.\n",
            headers={hdrs.WWW_AUTHENTICATE: 'Basic realm="stream-cluster", charset="UTF-8"'},
        )


def _is_local(request: web.Request) -> bool:
    """The host counts too, since any web site can point its own name at 127.0.0.1 and so use a local browser."""
    if any(header in request.headers for header in _PROXY_HEADERS):
        return False
    try:
        host = urlsplit(f"//{request.headers.get(hdrs.HOST, '')}").hostname or ""
        return _is_loopback(request.remote or "") and (host == "localhost" or _is_loopback(host))
    except ValueError:
        return False


def _is_loopback(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped.is_loopback
    return address.is_loopback


def _token_in(request: web.Request) -> bytes:
    header = request.headers.get(hdrs.AUTHORIZATION, "").encode(errors="surrogateescape")
    scheme, _, credentials = header.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
