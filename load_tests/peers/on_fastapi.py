"""A plain FastAPI route: `def`, `async def`, or one that validates the request and runs no model."""

import uvicorn
from fastapi import FastAPI, Response

from load_tests import LOOPBACK
from load_tests.peers.model import NO_TELEMETRY, SETTINGS, Model
from tilehalo.request.schema import PredictRequest

model = Model()


def threaded(request: PredictRequest) -> Response:
    return Response(model.replies([request])[0], media_type="application/json")


async def inline(request: PredictRequest) -> Response:
    return threaded(request)


async def no_model(request: PredictRequest) -> Response:
    return Response(b"{}", media_type="application/json")


if __name__ == "__main__":
    app = FastAPI(telemetry=NO_TELEMETRY)
    app.post("/predict")({"def": threaded, "async": inline, "no model": no_model}[SETTINGS["route"]])
    uvicorn.run(app, host=LOOPBACK, port=SETTINGS["port"], access_log=False)
