"""BentoML, with its adaptive batching or without."""

import os
import sys
from typing import Annotated

import bentoml
from fastapi import Response
from pydantic import BeforeValidator, PlainSerializer

from load_tests import LOOPBACK
from load_tests.peers.model import SETTINGS, Model
from tilehalo.request.schema import PredictRequest

# A batchable route takes and gives lists. These keep the bodies the same as for every other server.
Requests = Annotated[list[PredictRequest], BeforeValidator(lambda request: [request])]
Replies = Annotated[list[str], PlainSerializer(lambda replies: replies[0])]


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Predict:
    def __init__(self) -> None:
        self.model = Model()

    if SETTINGS["batch"] > 1:

        @bentoml.api(route="/predict", batchable=True, max_batch_size=SETTINGS["batch"])  # type: ignore[untyped-decorator]
        async def batched(self, requests: Requests, /) -> Replies:
            return [reply.decode() for reply in self.model.replies(requests)]

    else:

        @bentoml.api(route="/predict")  # type: ignore[untyped-decorator]
        async def single(self, request: PredictRequest, /) -> bytes:
            return Response(self.model.replies([request])[0], media_type="application/json")  # type: ignore[return-value]


if __name__ == "__main__":
    serve = ["serve", "load_tests.peers.on_bentoml:Predict", "--host", LOOPBACK, "--port", str(SETTINGS["port"])]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *serve])
