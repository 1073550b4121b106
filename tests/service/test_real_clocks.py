"""What loggers and players really send, from the command line and the routes to the model's answer."""

import json

import numpy as np
import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from tilehalo.api import create_app
from tilehalo.cli import app

FIELDS = ["positions", "confidence"]


@pytest.fixture(scope="module")
def client():
    with TestClient(create_app()) as started:
        yield started


@pytest.fixture(params=["file", "post", "stream"])
def predict(request, client, tmp_path):
    """From rows of time, yaw and pitch to the positions and the confidence, through each door."""

    def file(rows):
        np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="time_s,yaw_deg,pitch_deg", comments="")
        return json.loads(CliRunner().invoke(app, ["predict", str(tmp_path / "a.csv")]).stdout)

    def post(rows):
        return client.post("/predict", json=message(rows)).json()

    def stream(rows):
        with client.websocket_connect("/stream") as socket:
            for row in rows:
                socket.send_json(message(row[None]))
                reply = socket.receive_json()
        return reply

    return {"file": file, "post": post, "stream": stream}[request.param]


def message(rows):
    return {"history": rows[:, 1:].tolist(), "times_s": rows[:, 0].tolist(), "fields": FIELDS}


def turning(count, rate_hz):
    time_s = np.arange(count) / rate_hz
    return np.column_stack([time_s, 40 + 15 * time_s, 3 + 0 * time_s])


def test_jitter_gives_the_answer_of_a_steady_clock(predict):
    steady = turning(41, 20)
    jittery = steady.copy()
    jittery[7::10, 0] -= 0.058
    np.testing.assert_allclose(predict(jittery)["positions"], predict(steady)["positions"], atol=0.5)


def test_a_turn_in_a_pause_is_no_jump(predict):
    before, after = turning(6, 5), turning(8, 5) + np.array([1, 130, 0])
    paused = np.linspace(before[-1], after[0], 12)[1:-1]
    reply, fresh = predict(np.concatenate([before, paused, after])), predict(after)
    assert reply["confidence"] == pytest.approx(fresh["confidence"], abs=0.01)


def test_milliseconds_with_a_repeated_time_get_422(client):
    rows = turning(50, 90) * (1000, 1, 1)
    rows[20, 0] = rows[19, 0]
    response = client.post("/predict", json=message(rows))
    assert (response.status_code, "milliseconds" in response.text) == (422, True)
