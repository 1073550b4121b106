"""BentoML, one request at a time."""

import os
import sys
from typing import Any

import bentoml
from fastapi import Response

from load_tests import LOOPBACK
from load_tests.peers.model import SETTINGS, Model
from tilehalo.request.schema import PredictRequest


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Predict:
    def __init__(self) -> None:
        self.model = Model()

    @bentoml.api(route="/predict")  # type: ignore[untyped-decorator]
    async def single(self, fields: dict[str, Any], /) -> bytes:
        (reply,) = self.model.replies([PredictRequest.from_python(fields)])
        return Response(reply, media_type="application/json")  # type: ignore[return-value]


if __name__ == "__main__":
    serve = ["serve", "load_tests.peers.on_bentoml:Predict", "--host", LOOPBACK, "--port", str(SETTINGS["port"])]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *serve])
