"""POSTs to a server within a deadline. Whatever is not a reply or a refusal becomes a `ServerError`."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import orjson

from tilehalo.errors import RequestError, TilehaloError

RETRY_S = 1.0
"""How long a server that failed is left alone, unless it says otherwise."""
THREADS = 32


class ServerError(TilehaloError):
    """The server is late, away, faulty or overloaded, or refuses the key."""


class Transport:
    def __init__(self, url: str, key: str | None, timeout_s: float) -> None:
        headers = {b"content-type": b"application/json"}
        # A key from a file or a secret often ends in a newline. httpx would quote a bad header in its error.
        if key := (key or "").strip():
            if not key.isprintable():
                raise TilehaloError("the API key has a line break or another control character in it")
            headers[b"authorization"] = f"Bearer {key}".encode()
        # Neither error repeats the URL, which may hold a password.
        try:
            self._http = httpx.Client(base_url=url.strip(), headers=headers, timeout=timeout_s)
        except httpx.InvalidURL:
            raise TilehaloError("the server's URL has a bad host, port or character") from None
        if self._http.base_url.scheme not in ("http", "https"):
            raise TilehaloError("the server's URL must begin with http:// or https://")
        # httpx times each read on its own, and name look-ups not at all; a thread bounds the whole call.
        self._threads = ThreadPoolExecutor(THREADS, "tilehalo-client")
        self._timeout_s = timeout_s
        self._retry_at = 0.0
        self.server = self._http.base_url.netloc.decode()

    @property
    def resting(self) -> bool:
        """Whether the server failed so lately that it should be left alone."""
        return time.monotonic() < self._retry_at

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._http.close()

    def post(self, route: str, body: bytes) -> dict[str, Any]:
        call = self._threads.submit(self._http.post, route, content=body)
        try:
            response = call.result(self._timeout_s)
        except (TimeoutError, httpx.TimeoutException):
            call.cancel()
            raise self.failure(f"did not answer within {self._timeout_s:g} s") from None
        except httpx.HTTPError as error:
            raise self.failure(f"is away (cannot reach it: {error})") from None
        if (wait_s := response.headers.get("retry-after", "")).isdecimal():
            self._retry_at = time.monotonic() + int(wait_s)
        if response.status_code not in (200, 422):
            hint = "; check the API key" if response.status_code == 401 else ""
            raise self.failure(f"answered {response.status_code} {response.reason_phrase}{hint}")
        try:
            return self.accept(orjson.loads(response.content))
        except orjson.JSONDecodeError:
            raise self.failure("did not answer in JSON; is it a tilehalo server?") from None

    def accept(self, reply: Any) -> dict[str, Any]:
        """A reply, or one result of a batch. A refusal's `detail` is a list, and a server fault's is a sentence."""
        match reply:
            case {"detail": [{"loc": list(), "msg": str()}, *_] as causes}:
                raise RequestError(list(causes))
            case {"detail": cause}:
                raise self.failure(f"failed: {cause}")
            case dict():
                return reply
        raise self.failure("did not answer with an object; is it a tilehalo server?")

    def failure(self, cause: str) -> ServerError:
        self._retry_at = max(self._retry_at, time.monotonic() + RETRY_S)
        return ServerError(f"{self.server} {cause}")
