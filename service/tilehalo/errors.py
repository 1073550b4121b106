"""Faults that users are told of. Each reads as one plain line, and none knows of HTTP."""

from typing import Any, Self

import orjson
from pydantic import ValidationError

MAX_CAUSES = 10


class TilehaloError(Exception):
    """The base of every error whose message is meant for the user."""

    def as_json(self) -> bytes:
        return orjson.dumps({"detail": getattr(self, "detail", str(self))})


class BundleError(TilehaloError):
    """A model bundle is missing, damaged or cannot run here."""


class TraceError(TilehaloError):
    """A trace file cannot be read, or holds too little for the job."""


class RequestError(TilehaloError):
    """A request is invalid. `detail` has FastAPI's shape and never echoes a value."""

    def __init__(self, detail: list[dict[str, Any]]) -> None:
        super().__init__("; ".join(f"{'.'.join(map(str, c['loc'][1:])) or 'body'}: {c['msg']}" for c in detail))
        self.detail = detail

    @classmethod
    def at(cls, *field: str | int, cause: str) -> Self:
        return cls([{"type": "value_error", "loc": ["body", *field], "msg": cause}])

    @classmethod
    def of(cls, error: ValidationError) -> Self:
        causes = error.errors(include_url=False, include_context=False, include_input=False)[:MAX_CAUSES]
        return cls([{"type": c["type"], "loc": ["body", *c["loc"]], "msg": c["msg"]} for c in causes])


class Overloaded(TilehaloError):
    """The server has no room for a request. `ran_out` names what it lacks."""

    def __init__(self, ran_out: str) -> None:
        super().__init__("the server is overloaded")
        self.ran_out = ran_out


class Failed(TilehaloError):
    """The fault is the server's own."""

    def __init__(self) -> None:
        super().__init__("the server failed on this request; its log says where")
