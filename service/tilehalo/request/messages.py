"""What surrounds a request or a reply: a stream's message, a batch's envelope, the shapes of errors and probes."""

from typing import Literal

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from tilehalo.errors import RequestError
from tilehalo.request.schema import PredictReply, PredictRequest, Strict

MAX_REQUEST_BYTES = 1 << 20
MAX_REQUESTS = 1024
SHAPE = f'send {{"requests": […]}} with up to {MAX_REQUESTS:,} requests'
FEW_COMMAS = 200_000
"""A list of so many views is cheap to build, and so can be counted afterwards."""
MASKS = {b"NaN": b"0.0", b"Infinity": b"1.000000", rb"\ud": rb"\u0", rb"\uD": rb"\u0"}
"""NaN and half a surrogate pair are not JSON, yet are one request's fault. Each has a stand-in of its own length."""


class StreamMessage(PredictRequest):
    """A request whose `history` holds only the new poses."""

    reset: bool = Field(False, description="Drop the poses that the server has kept, first.")


class Cause(BaseModel):
    type: str
    loc: list[str | int] = Field(description="The field: `body`, then the path to it.")
    msg: str


class Invalid(BaseModel):
    """What is wrong with a request."""

    detail: list[Cause]


class Unanswered(BaseModel):
    """Why there is no answer, when the request's content is not at fault."""

    detail: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class BatchRequest(Strict):
    requests: list[PredictRequest] = Field(max_length=MAX_REQUESTS)


class BatchReply(BaseModel):
    results: list[PredictReply | Invalid | Unanswered] = Field(description="In the order of the requests.")


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    requests: list[msgspec.Raw]


def split_batch(body: bytes) -> list[bytes]:
    """The text of each request. Nothing inside them is parsed, so time and memory follow the body's size."""
    if body.count(b",") > FEW_COMMAS and _commas_between_requests(body) >= MAX_REQUESTS:
        raise RequestError.at("requests", cause=SHAPE)
    masked = bytearray(body)
    for token, mask in MASKS.items():
        masked = masked.replace(token, mask)
    try:
        views = msgspec.json.decode(masked, type=_Envelope).requests
    except msgspec.ValidationError as error:
        raise RequestError.at("requests", cause=f"{SHAPE} ({str(error)[:100]})") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise RequestError([{"type": "json_invalid", "loc": ["body"], "msg": f"Invalid JSON: {error}"}]) from None
    if len(views) > MAX_REQUESTS:
        raise RequestError.at("requests", cause=SHAPE)
    memoryview(masked)[:] = body  # the views now show the real text
    return list(map(bytes, views))


def _commas_between_requests(body: bytes) -> int:
    """msgspec checks a list's length only once it has built it, which for "1,1,1…" takes 28 times the body's memory."""
    unescaped = body.replace(rb"\\", b"").replace(rb"\"", b"")
    marks = np.frombuffer(unescaped.translate(None, bytes(set(range(256)) - set(b'"[]{},'))), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]  # those outside strings
    opened, closed = (marks == ord("[")) | (marks == ord("{")), (marks == ord("]")) | (marks == ord("}"))
    depth = np.subtract(opened, closed, dtype=np.int8).cumsum(dtype=np.int8)
    return int(np.count_nonzero((marks == ord(",")) & (depth == 2)))
