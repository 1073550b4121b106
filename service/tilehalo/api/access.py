"""Who may call: the API key and the allowed origins."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Iterable

from tilehalo.engine.settings import Settings
from tilehalo.errors import TilehaloError

KEYED = frozenset({"/predict", "/predict/batch", "/stream", "/metrics", "/model", "/trace"})
"""The rest are probes and the pages that a browser must load before it can ask for a key."""
ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?/?")
DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Access:
    def __init__(self, settings: Settings) -> None:
        self._origins = {_origin(url) for url in settings.origin}
        self._host = settings.host
        self._key = settings.api_key and settings.api_key.encode()
        self._subprotocol = b"bearer." + base64.urlsafe_b64encode(self._key or b"").rstrip(b"=")

    def allows_origin(self, origin: bytes, host: bytes, address: tuple[str, int] | None) -> bool:
        """`host` is the request's Host header, and `address` is where it arrived."""
        if origin in self._origins or b"*" in self._origins:
            return True
        if not host or origin.partition(b"://")[2] != host.lower():
            return False
        # Any site can point its own name at 127.0.0.1, and so look like a private server's own origin.
        name = re.sub(r":\d+$", "", host.decode("latin-1").lower()).strip("[]")
        return _is_loopback(name) or not _is_loopback(self._host or (address[0] if address else ""))

    def allows_caller(self, route: str, authorization: bytes, subprotocols: Iterable[str]) -> bool:
        if not self._key or route not in KEYED:
            return True
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._key):
            return True
        return any(hmac.compare_digest(offer.encode(), self._subprotocol) for offer in subprotocols)


def _origin(url: str) -> bytes:
    """As a browser writes it: lower case, with no default port and no final slash."""
    if url == "*":
        return b"*"
    if not (match := ORIGIN.fullmatch(url.strip().lower())):
        raise TilehaloError(f"--origin {url}: give a scheme and a host with no path, such as https://player.example")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == DEFAULT_PORTS.get(scheme) else port}".encode()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
