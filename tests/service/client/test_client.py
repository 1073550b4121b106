import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from tests.server import serve
from tilehalo import Predictor
from tilehalo.client import Choice, Client, ServerError
from tilehalo.client.ring import MARGIN_DEG, ring
from tilehalo.errors import RequestError, TilehaloError

KEY = "a-key-for-the-tests"
GRID = {"columns": 12, "rows": 6, "start_s": 2}
HISTORY = [[10.0, 0.0], [12.5, 0.4], [15.1, 0.9]]


def ring_at(yaw_deg, pitch_deg):
    return Choice("ring", ring(np.array([yaw_deg, pitch_deg], float), 12, 6, (100, 90), MARGIN_DEG))


@pytest.fixture(scope="module")
def server():
    with serve(env={"TILEHALO_API_KEY": KEY}) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, KEY, timeout_s=60) as connected:
        yield connected


@pytest.fixture
def away():
    with socket.socket() as closed:  # bound and not listening, so that nothing else can take the port
        closed.bind(("127.0.0.1", 0))
        with Client(f"http://127.0.0.1:{closed.getsockname()[1]}", timeout_s=60) as connected:
            yield connected


@contextmanager
def gateway(respond, path="", **options):
    """A client of a server that answers with `respond(stream)`, and the paths that were posted to."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["content-length"]))
            respond(self.wfile)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.02]).start()
        try:
            with Client(f"http://127.0.0.1:{http.server_port}{path}", **options) as connected:
                yield connected, paths
        finally:
            http.shutdown()


def test_gives_the_predictors_answer(client):
    expected = Predictor().predict(HISTORY, tiles=GRID, coverage=0.8)
    choice = client.tiles(np.array(HISTORY), GRID, coverage=0.8, fields=["tiles", "confidence"])
    assert (choice.source, choice.tiles) == ("server", expected["tiles"][0]["halo"])
    assert choice.probability == pytest.approx(expected["tiles"][0]["probability"], abs=2e-3)
    assert choice.confidence == pytest.approx(expected["confidence"], abs=2e-3)
    np.testing.assert_allclose(client.predict(HISTORY)["positions"], expected["positions"], atol=0.02)


@pytest.mark.parametrize(("count", "columns", "rows"), [(0, 12, 6), (1100, 12, 1), (45, 64, 32)])
def test_batches_keep_their_order_and_the_servers_limits(client, count, columns, rows):
    wanted = np.arange(count) * 5 % columns
    tiles = {"columns": columns, "rows": rows, "fov_deg": [10, 10], "segment_s": 0.2}
    yaws = (wanted + 0.5) * 360 / columns - 180
    choices = list(client.tiles_many({"history": [[yaw, 0]] * 5, "tiles": tiles} for yaw in yaws))
    assert all(choice.source == "server" for choice in choices)
    offsets = (np.array([choice.tiles[0] for choice in choices]) - wanted + 1) % columns
    assert (offsets <= 2).all()


@pytest.mark.parametrize(
    ("pose", "options"),
    [
        ([100, 0], {}),
        ([10, 0], {"yaw_offset_deg": 90}),
        ([-100, 0], {"format": "omaf"}),
        ([280 / 360, 0.5], {"format": "equirect"}),
        ([0, -np.sin(np.radians(50)), 0, np.cos(np.radians(50))], {"format": "webxr"}),
        ([0, np.sin(np.radians(50)), 0, np.cos(np.radians(50))], {"format": "unity"}),
    ],
)
def test_an_absent_server_gives_a_ring_in_the_pictures_frame(away, caplog, pose, options):
    assert away.tiles([pose], GRID, **options) == ring_at(100, 0)
    assert "cannot reach" in caplog.text


@pytest.mark.parametrize("which", ["client", "away"])
@pytest.mark.parametrize(
    ("history", "options", "field"),
    [(HISTORY, {"coverag": 0.9}, "coverag"), ([[0, 95]], {}, "history"), (HISTORY, {"fields": ["rate"]}, "tiles")],
)
def test_a_bad_request_is_never_hidden_by_the_ring(request, which, history, options, field):
    with pytest.raises(RequestError, match=field):
        request.getfixturevalue(which).tiles(history, GRID, **options)


def test_a_wrong_key_is_named(server, caplog):
    with Client(server.url, "wrong", timeout_s=60) as stranger:
        assert stranger.tiles(HISTORY, GRID) == ring_at(*HISTORY[-1])
        assert "API key" in caplog.text
        with pytest.raises(ServerError, match="401"):
            stranger.predict(HISTORY)


def test_does_not_wait_for_a_reply_that_trickles():
    answered = threading.Event()

    def trickle(stream):
        stream.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not answered.wait(0.02):
            stream.write(b" ")

    with gateway(trickle, timeout_s=0.3) as (client, _):
        try:
            assert client.tiles(HISTORY, GRID) == ring_at(*HISTORY[-1])
        finally:
            answered.set()


def test_leaves_an_overloaded_server_alone_for_as_long_as_it_asks(monkeypatch):
    overloaded = b"HTTP/1.0 503 Service Unavailable\r\nRetry-After: 500\r\n\r\n"
    with gateway(lambda stream: stream.write(overloaded), "/halo", timeout_s=60) as (client, paths):
        clock = time.monotonic
        for later_s, posts in (0, 1), (250, 1), (750, 2):
            monkeypatch.setattr(time, "monotonic", lambda later_s=later_s: clock() + later_s)
            assert client.tiles(HISTORY, GRID).source == "ring"
            assert paths == ["/halo/predict/batch"] * posts


def test_a_page_from_a_captive_portal_gives_a_ring():
    with gateway(lambda stream: stream.write(b"HTTP/1.0 200 OK\r\n\r\n<html>"), timeout_s=60) as (client, _):
        assert client.tiles(HISTORY, GRID).source == "ring"


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://127.0.0.1:port"])
def test_refuses_what_is_not_a_url(url):
    with pytest.raises(TilehaloError, match=url):
        Client(url)
