"""LitServe: a FastAPI front that batches for a worker process."""

from typing import Any

from fastapi import Response
from litserve import LitAPI, LitServer

from load_tests import LOOPBACK
from load_tests.peers.model import SETTINGS, Model
from tilehalo.request.schema import PredictRequest


class Predict(LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.model = Model()

    def decode_request(self, request):  # type: ignore[no-untyped-def]  # LitServe would route by an annotation
        return PredictRequest.from_python(request)

    def predict(self, x: Any) -> list[bytes] | bytes:
        return self.model.replies(x) if self.max_batch_size > 1 else self.model.replies([x])[0]

    def encode_response(self, output: bytes) -> Response:
        return Response(output, media_type="application/json")


if __name__ == "__main__":
    api = Predict(max_batch_size=SETTINGS["batch"], batch_timeout=SETTINGS.get("wait_ms", 0) / 1e3)
    server = LitServer(api, accelerator="cpu", fast_queue=SETTINGS["fast_queue"])
    server.run(host=LOOPBACK, port=SETTINGS["port"], log_level="warning", generate_client_file=False)
