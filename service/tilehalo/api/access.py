"""Who may call: the API key and the allowed origins."""

import base64
import hmac
import ipaddress
import re

from tilehalo.api.refusals import FOREIGN, NO_KEY, Refusal
from tilehalo.api.settings import Settings
from tilehalo.errors import TilehaloError

Headers = dict[bytes, bytes]
"""By lower-case name."""

KEYED = frozenset({"/predict", "/predict/batch", "/stream", "/metrics", "/model"})
"""The rest are probes and the pages that a browser must load before it can ask for a key."""
PREFLIGHT = (
    b"access-control-allow-methods: GET, POST\r\n"
    b"access-control-allow-headers: authorization, content-type\r\n"
    b"access-control-max-age: 7200\r\n"
)
ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?/?")
DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Access:
    def __init__(self, settings: Settings) -> None:
        self._origins = {_origin(url) for urls in settings.origins for url in urls.split(",") if url}
        self._local = _is_loopback(settings.host)
        self._key = None if settings.api_key is None else settings.api_key.strip().encode()
        if self._key == b"":
            raise TilehaloError("the API key is blank")
        self._subprotocol = b"bearer." + base64.urlsafe_b64encode(self._key or b"").rstrip(b"=")

    def check(self, route: str, method: bytes, headers: Headers) -> tuple[Refusal | None, bytes]:
        """Why the request is refused, if it is, and the CORS headers of its reply."""
        cors = b""
        if (origin := headers.get(b"origin")) is not None:
            if origin in self._origins or b"*" in self._origins:
                cors = (
                    b"access-control-allow-origin: %b\r\naccess-control-expose-headers: retry-after\r\n"
                    b"vary: origin\r\n" % origin
                )
            elif not self._is_own(origin, headers.get(b"host", b"")):
                return FOREIGN, b""
        preflight = method == b"OPTIONS" and b"upgrade" not in headers
        if self._key is not None and route in KEYED and not preflight and not self._has_key(self._key, headers):
            return NO_KEY, cors
        return None, cors

    def _is_own(self, origin: bytes, host: bytes) -> bool:
        if not host or origin.partition(b"://")[2] != host.lower():
            return False
        # Any site can point its own name at 127.0.0.1, and so look like a private server's own origin.
        return not self._local or _is_loopback(re.sub(r":\d+$", "", host.decode("latin-1").lower()).strip("[]"))

    def _has_key(self, key: bytes, headers: Headers) -> bool:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), key):
            return True
        return any(hmac.compare_digest(offer, self._subprotocol) for offer in subprotocols(headers))


def subprotocols(headers: Headers) -> list[bytes]:
    return [offer.strip() for offer in headers.get(b"sec-websocket-protocol", b"").split(b",")]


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
