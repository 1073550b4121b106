"""A plain FastAPI route, which runs the model on the event loop, one request at a time."""

import uvicorn
from fastapi import FastAPI, Response

from load_tests import LOOPBACK
from load_tests.peers.model import NO_TELEMETRY, SETTINGS, Model
from tilehalo.request.schema import PredictRequest

app, model = FastAPI(telemetry=NO_TELEMETRY), Model()


@app.post("/predict")
async def predict(request: PredictRequest) -> Response:
    return Response(model.replies([request])[0], media_type="application/json")


if __name__ == "__main__":
    uvicorn.run(app, host=LOOPBACK, port=SETTINGS["port"], access_log=False)
