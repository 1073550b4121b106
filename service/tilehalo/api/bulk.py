"""POST /predict/batch: the body is cut into its requests, and each is then treated like one sent alone."""

from typing import TYPE_CHECKING, Any

import msgspec

from tilehalo.api.batcher import Job, tile_count
from tilehalo.api.refusals import BROKEN, GONE, MAX_BODY, Refusal, invalid
from tilehalo.errors import RequestError
from tilehalo.inference.predictor import Answer
from tilehalo.request.history import Kept
from tilehalo.request.schema import PredictRequest

if TYPE_CHECKING:
    from tilehalo.api.http import HttpConnection

MAX_REQUESTS = 1024
MAX_PROBABILITIES = 2_000_000
MAX_REPLY_BYTES = 64 << 20

# A record of optional slots, because msgspec checks a list's length only once it has built the whole list.
_Slots = msgspec.defstruct(
    "Slots",
    [(f"_{i}", msgspec.Raw, None) for i in range(MAX_REQUESTS)],
    array_like=True,
    forbid_unknown_fields=True,
)
_ENVELOPE = msgspec.json.Decoder(msgspec.defstruct("Envelope", [("requests", _Slots)], forbid_unknown_fields=True))
_MASKS = {b"NaN": b"0.0", b"Infinity": b"1.000000", rb"\ud": rb"\u0", rb"\uD": rb"\u0"}


def split(body: bytes) -> list[Any]:
    """Views of each request's text. Nothing inside them is parsed, so time and memory follow the body's size."""
    try:
        envelope = _decode(body)
    except msgspec.ValidationError as error:
        cause = f'send {{"requests": […]}} with up to {MAX_REQUESTS:,} requests ({str(error)[:100]})'
        raise RequestError.at("requests", cause=cause) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise RequestError([{"type": "json_invalid", "loc": ["body"], "msg": f"Invalid JSON: {error}"}]) from None
    return [text for text in msgspec.structs.astuple(envelope.requests) if text is not None]


def _decode(body: bytes) -> Any:
    try:
        return _ENVELOPE.decode(body)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # NaN and half a surrogate pair are not JSON, yet are one request's fault: hide them while cutting.
        masked = bytearray(body)
        for token, mask in _MASKS.items():
            masked = masked.replace(token, mask)
        envelope = _ENVELOPE.decode(masked)
        memoryview(masked)[:] = body  # the masks keep every length, so the views now show the real text
        return envelope


class Call:
    """Gathers the results in order, and replies when the last is in."""

    def __init__(self, caller: "HttpConnection", requests: int) -> None:
        self.caller = caller
        self.over = False
        self.probabilities = 0
        self._results = [b""] * requests
        self._missing = requests
        self._bytes = 0

    def put(self, index: int, result: bytes) -> None:
        if self.over:
            return
        self._results[index] = result
        self._bytes += len(result)
        self._missing -= 1
        if self._bytes > MAX_REPLY_BYTES:
            self.refuse(_too_much(f"{MAX_REPLY_BYTES >> 20} MiB"))
        elif not self._missing:
            self.reply()

    def reply(self) -> None:
        self.over = True
        reply = b'{"results":[%b]}' % b",".join(self._results)
        self._results.clear()
        self.caller.finish(reply, None)

    def refuse(self, refusal: Refusal) -> None:
        if not self.over:
            self.over = True
            self._results.clear()
            self.caller.refuse(refusal)


class Item:
    """One of a call's requests, as a job."""

    __slots__ = ("_call", "_index", "arrived", "body", "kept")

    def __init__(self, call: Call, index: int, body: bytes, arrived: float) -> None:
        self._call, self._index, self.body, self.arrived = call, index, body, arrived
        self.kept: Kept | None = None

    def read(self) -> PredictRequest | Refusal:
        call = self._call
        if call.over or call.caller.gone:
            return GONE
        if len(self.body) > MAX_BODY:
            raise RequestError.at(cause=f"one request takes at most {MAX_BODY >> 20} MiB")
        request = PredictRequest.from_json(bytes(self.body))
        if request.tiles is not None and (request.fields is None or "tiles" in request.fields):
            call.probabilities += tile_count(request.tiles)
            if call.probabilities > MAX_PROBABILITIES:
                call.refuse(_too_much(f"{MAX_PROBABILITIES:,} tile probabilities"))
                return GONE
        return request

    def finish(self, reply: bytes, answer: Answer) -> None:
        self._call.put(self._index, reply)

    def refuse(self, refusal: Refusal) -> None:
        if refusal.status in (422, BROKEN.status):
            self._call.put(self._index, refusal.body)
        else:
            self._call.refuse(refusal)


def jobs_of(caller: "HttpConnection") -> list[Job]:
    """The call's jobs. One with none is answered here."""
    try:
        texts = split(caller.body)
    except RequestError as error:
        caller.refuse(invalid(error))
        return []
    call = Call(caller, len(texts))
    if not texts:
        call.reply()
    return [Item(call, index, text, caller.arrived) for index, text in enumerate(texts)]


def _too_much(what: str) -> Refusal:
    return invalid(RequestError.at("requests", cause=f"one call returns at most {what}: split it, or ask for less"))
