"""What every peer runs: our predictor, validation and JSON writer, so that only the server differs."""

import gc
import os
from collections.abc import Sequence
from typing import Any

import orjson

from tilehalo import Predictor, process
from tilehalo.errors import RequestError
from tilehalo.request.schema import PredictRequest

SETTINGS: dict[str, Any] = orjson.loads(os.environ["PEER_SETTINGS"])
"""`port`, `audience`, and the peer's own."""
NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False}


class Model:
    def __init__(self) -> None:
        process.configure_heap()  # as `tilehalo serve` does, and likewise the freeze
        self.predictor = Predictor(audience=SETTINGS["audience"])
        gc.freeze()

    def replies(self, requests: Sequence[PredictRequest]) -> list[bytes]:
        for request in requests:
            if prepare := self.predictor.tile_preparation(request):
                prepare()
        replies = []
        for answer in self.predictor.answer(requests):
            if isinstance(answer, RequestError):
                raise answer
            replies.append(orjson.dumps(answer.reply, option=orjson.OPT_SERIALIZE_NUMPY))
        return replies
