"""LitServe: a FastAPI front and a worker process, one request at a time."""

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

    def predict(self, request: PredictRequest) -> bytes:
        return self.model.replies([request])[0]

    def encode_response(self, output: bytes) -> Response:
        return Response(output, media_type="application/json")


if __name__ == "__main__":
    server = LitServer(Predict(), accelerator="cpu", fast_queue=True)
    server.run(host=LOOPBACK, port=SETTINGS["port"], log_level="warning", generate_client_file=False)
