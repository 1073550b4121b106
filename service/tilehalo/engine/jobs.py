"""One request on its way through the engine, and the ways in which it can end."""

import asyncio
from collections.abc import Callable

import orjson

from tilehalo.errors import TilehaloError
from tilehalo.inference.predictor import Answer
from tilehalo.request.history import Kept
from tilehalo.request.schema import PredictRequest

Clock = Callable[[], float]
Outcome = bytes | TilehaloError
"""A reply's JSON, or why there is none."""


class Job:
    """It waits as raw bytes and is validated when its turn comes, so one that is shed costs next to nothing."""

    kept: Kept | None = None
    queued_at = 0.0
    late = False  # its audience was not read in time

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.outcome: asyncio.Future[Outcome] = asyncio.Future()

    def read(self) -> PredictRequest:
        return PredictRequest.from_json(self.body)

    def finish(self, request: PredictRequest, answer: Answer) -> None:
        self.end(orjson.dumps(answer.reply, option=orjson.OPT_SERIALIZE_NUMPY))

    def end(self, outcome: Outcome) -> None:
        if not self.outcome.done():  # its caller may have given up
            self.outcome.set_result(outcome)
