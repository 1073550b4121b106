"""Who may call: the API key and the allowed origins."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Iterable

from tilehalo.engine.settings import Settings

KEYED = frozenset({"/predict", "/predict/batch", "/stream", "/metrics", "/model", "/trace"})
"""The rest are probes and the pages that a browser must load before it can ask for a key."""


class Access:
    def __init__(self, settings: Settings) -> None:
        self._origins = {url.encode() for url in settings.origin}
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


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
