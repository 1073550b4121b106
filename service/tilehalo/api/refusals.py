"""Every way to say no, with its status. All doors take their errors from here."""

from typing import Any, NamedTuple

import orjson

from tilehalo.errors import RequestError

MAX_BODY = 1 << 20
MAX_BATCH_BODY = 16 << 20
MAX_HEAD = 64 << 10


class Refusal(NamedTuple):
    status: int
    body: bytes
    headers: bytes = b""
    shed: str = ""
    """For overload, what ran out."""


def refusal(status: int, detail: str | list[dict[str, Any]], header: str = "") -> Refusal:
    return Refusal(status, orjson.dumps({"detail": detail}), f"{header}\r\n".encode() if header else b"")


def invalid(error: RequestError) -> Refusal:
    return refusal(422, error.detail)


def too_large(limit: int) -> Refusal:
    return refusal(413, f"the body is over the limit of {limit >> 20} MiB")


MALFORMED = refusal(400, "this is not valid HTTP/1.1")
NO_KEY = refusal(401, "the API key is missing or wrong", "www-authenticate: Bearer")
FOREIGN = refusal(403, "this origin is not allowed; the operator can allow it with --origin")
POST_ONLY = refusal(405, "use POST", "allow: POST")
TOO_SLOW = refusal(408, "the request took too long to arrive")
WEBSOCKET_ONLY = refusal(426, "/stream is a WebSocket", "upgrade: websocket")
HEAD_TOO_LARGE = refusal(431, f"the headers are over the limit of {MAX_HEAD >> 10} KiB")
GONE = refusal(499, "the client hung up")  # only ever counted
BROKEN = refusal(500, "the server failed on this request; its log says where")
OVERLOADED = {
    reason: refusal(503, "the server is overloaded", "retry-after: 1")._replace(shed=reason)
    for reason in ("queue", "memory", "streams", "connections")
}
