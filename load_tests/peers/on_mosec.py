"""mosec: a Rust front that batches for Python workers."""

import os
from typing import Any

from mosec import Server, Worker

from load_tests import LOOPBACK
from load_tests.peers.model import SETTINGS, Model
from tilehalo.request.schema import PredictRequest


class Predict(Worker):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = Model()

    def deserialize(self, data: bytes) -> PredictRequest:
        return PredictRequest.from_json(data)

    def forward(self, data: Any) -> list[bytes] | bytes:
        return self.model.replies(data) if self.max_batch_size > 1 else self.model.replies([data])[0]

    def serialize(self, data: bytes) -> bytes:
        return data


if __name__ == "__main__":
    os.environ.update(MOSEC_ADDRESS=LOOPBACK, MOSEC_PORT=str(SETTINGS["port"]), MOSEC_LOG_LEVEL="warning")
    server = Server()
    server.append_worker(
        Predict, max_batch_size=SETTINGS["batch"], max_wait_time=SETTINGS.get("wait_ms", 1), route="/predict"
    )
    server.run()
