import json
import logging
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from tests.server import serve
from tilehalo.client import Choice, Client, ServerError
from tilehalo.client.allocate import allocate
from tilehalo.client.ring import MARGIN_DEG, ring
from tilehalo.client.spread import spread
from tilehalo.errors import RequestError, TilehaloError
from tilehalo.geometry.tiles import in_view
from tilehalo.request.schema import Tiles

KEY = "a-key-for-the-tests"
GRID = {"columns": 12, "rows": 6, "start_s": 2}
HISTORY = [[10.0, 0.0], [12.5, 0.4], [15.1, 0.9]]
OFFER = {"sizes": [[100, 300, 900]] * 72, "budget_bytes": 20_000}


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
    """A client of a server that answers with `respond(stream)`, and the path and body of each post."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
            respond(self.wfile)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.02]).start()
        try:
            with Client(f"http://127.0.0.1:{http.server_port}{path}", **options) as connected:
                yield connected, posts
        finally:
            http.shutdown()


def replying(body, status="200 OK"):
    return lambda stream: stream.write(f"HTTP/1.0 {status}\r\n\r\n{body}".encode())


def test_plans_from_the_predictors_shares(client, predictor):
    share = predictor.predict(HISTORY, tiles=GRID, fields=["tiles.share"])["tiles"][0]["share"]
    late = {"held": [1] * 72, "utility": [0, 1, 3]}
    plan = client.plan(np.array(HISTORY), GRID, viewer="someone", **OFFER, **late)
    assert (plan.source, plan.bytes, plan.over_budget) == ("server", 22 * 900, False)
    assert plan.share == pytest.approx(share, abs=1e-3)
    assert plan.quality == allocate(plan.share, **OFFER, **late).quality


@pytest.mark.parametrize(
    ("start_s", "segment_s", "asked"),
    [(2, 1, (2, 1)), (-0.5, 2, (0, 1.5)), (-9, 1, (0, 0.2)), (12, 1, (4.8, 1)), (0, 10, (0, 5))],
)
def test_a_plan_asks_for_one_segment_within_the_horizon(start_s, segment_s, asked):
    with gateway(replying('{"tiles": [{"share": [0.2, 0.8]}]}'), "/halo", timeout_s=60) as (client, posts):
        tiles = {"columns": 2, "rows": 1, "start_s": start_s, "segment_s": segment_s}
        assert client.plan(HISTORY, tiles, sizes=[[1, 2]] * 2, budget_bytes=3, viewer="v").quality == [0, 1]
    [(path, body)] = posts
    assert (path, body["fields"], body["viewer"], body["tiles"]["segments"]) == (
        "/halo/predict",
        ["tiles.share"],
        "v",
        1,
    )
    assert (body["tiles"]["start_s"], body["tiles"]["segment_s"]) == pytest.approx(asked)


@pytest.mark.parametrize(("projection", "faces"), [("equirect", 1), ("cubemap", 6), ("eac", 6)])
def test_plans_with_or_without_a_server_in_each_projection(client, away, projection, faces):
    tiles = {"columns": 3, "rows": 3, "projection": projection, "start_s": 7}
    offer = {"sizes": [[1, 2]] * 9 * faces, "budget_bytes": 10 * faces, "yaw_offset_deg": 80}
    served, alone = (source.plan([[20, 0]] * 9, tiles, **offer) for source in (client, away))
    assert (served.source, alone.source, served.bytes, alone.bytes) == ("server", "spread", 10 * faces, 10 * faces)
    assert alone.share == pytest.approx(spread([100, 0], 7.5, Tiles(**tiles | {"start_s": 0})))
    seen = in_view(np.array([100.0, 0.0]), 3, 3, (100, 90), projection)
    assert seen[[np.argmax(served.share), np.argmax(alone.share)]].all()


@pytest.mark.parametrize("which", ["client", "away"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sizes": [[1, 2]]}, "72 tiles"),
        ({"budgetBytes": 1}, "budgetBytes"),
        ({"times_s": [0, 200, 400]}, "milliseconds"),
        ({"times_s": [0, 0.6, 0.3]}, "backwards"),
        ({"tiles": GRID | {"start_s": None}}, "start_s"),
        ({"tiles": GRID | {"segment_s": 0}}, "segment_s"),
        ({"history": 3}, "history"),
        ({"viewer": object()}, "only numbers"),
    ],
)
def test_a_bad_plan_is_refused_with_or_without_a_server(request, which, options, cause):
    with pytest.raises(RequestError, match=cause):
        request.getfixturevalue(which).plan(**{"history": HISTORY, "tiles": GRID, **OFFER, **options})


def test_a_clock_that_jitters_is_taken_with_or_without_a_server(client, away):
    for source, name in (client, "server"), (away, "spread"):
        assert source.plan([*HISTORY, [16, 1]], GRID, times_s=[0, 0.2, 0.19, 0.4], **OFFER).source == name


@pytest.mark.parametrize(("hz", "seconds", "sent_s"), [(1000, 70, 70), (90, 600, 409.5), (None, 1000, None)])
def test_a_long_history_is_thinned_to_the_limit_and_keeps_its_last_minute(hz, seconds, sent_s):
    times_s = 1.7e9 + np.arange(seconds * (hz or 5)) / (hz or 5)
    history = np.stack([(times_s - times_s[-1]) / 10, 0 * times_s], 1)
    with gateway(replying("{}"), timeout_s=60) as (client, posts):
        client.predict(history, times_s=times_s if hz else None)
    body = posts[0][1]
    assert len(body["history"]) <= 4096
    assert body["history"][-1] == [0, 0]
    if hz:
        ago_s = np.array(body["times_s"]) - times_s[-1]
        assert np.array(body["history"])[:, 0] == pytest.approx(ago_s / 10)
        assert (-ago_s[0], np.diff(ago_s).max()) == pytest.approx((sent_s, 0.1), abs=0.11)


def test_gives_the_predictors_answer(client, predictor):
    expected = predictor.predict(HISTORY, tiles=GRID, coverage=0.8)
    choice = client.tiles(np.array(HISTORY), GRID, coverage=0.8, fields=["tiles", "confidence"])
    assert (choice.source, choice.tiles) == ("server", expected["tiles"][0]["halo"])
    assert choice.probability == pytest.approx(expected["tiles"][0]["probability"], abs=2e-3)
    assert choice.confidence == pytest.approx(expected["confidence"], abs=2e-3)
    np.testing.assert_allclose(client.predict(HISTORY)["positions"], expected["positions"], atol=0.02)
    many = client.predict_many([{"history": [[90, 0]]}, {"history": HISTORY}])
    np.testing.assert_allclose(list(many)[1]["positions"], expected["positions"], atol=0.02)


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
            assert client.plan(HISTORY, GRID, **OFFER).source == "spread"
        finally:
            answered.set()


def test_leaves_an_overloaded_server_alone_for_as_long_as_it_asks(monkeypatch):
    overloaded = b"HTTP/1.0 503 Service Unavailable\r\nRetry-After: 500\r\n\r\n"
    with gateway(lambda stream: stream.write(overloaded), "/halo", timeout_s=60) as (client, posts):
        clock = time.monotonic
        for later_s, count in (0, 1), (250, 1), (750, 2):
            monkeypatch.setattr(time, "monotonic", lambda later_s=later_s: clock() + later_s)
            assert client.tiles(HISTORY, GRID).source == "ring"
            assert [path for path, _ in posts] == ["/halo/predict/batch"] * count


def test_a_fault_inside_a_batch_gives_a_ring_for_that_request_alone(caplog):
    results = '{"results": [{"detail": "the model failed"}, {"tiles": [{"halo": [7]}]}]}'
    with gateway(replying(results), timeout_s=60) as (client, _):
        requests = [{"history": HISTORY, "tiles": GRID}] * 2
        assert list(client.tiles_many(requests)) == [ring_at(*HISTORY[-1]), Choice("server", [7])]
        assert "the model failed" in caplog.text
        with pytest.raises(ServerError, match="the model failed"):
            list(client.predict_many(requests))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("<html>", "200 OK"),
        ("[]", "200 OK"),
        ("{}", "200 OK"),
        ('{"results": []}', "200 OK"),
        ('{"results": [{}], "tiles": [{"share": [1]}]}', "200 OK"),
        ('{"detail": "blocked"}', "422 Unprocessable"),
        ('{"detail": "the model failed"}', "500 Error"),
    ],
)
def test_whatever_else_answers_gives_the_fallback(body, status, caplog):
    for ask in lambda client: client.tiles(HISTORY, GRID), lambda client: client.plan(HISTORY, GRID, **OFFER):
        with gateway(replying(body, status), timeout_s=60) as (client, _):
            assert ask(client).source != "server"
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == 2


@pytest.mark.parametrize("around", ["{}\n", "{}\r\n", " {}\t"])
def test_a_key_from_a_file_works_and_is_not_logged(server, caplog, around):
    with caplog.at_level(logging.DEBUG), Client(server.url + "\n", around.format(KEY), timeout_s=60) as client:
        assert client.tiles(HISTORY, GRID).source == "server"
    assert KEY not in caplog.text


@pytest.mark.parametrize(
    ("url", "key", "cause"),
    [
        ("127.0.0.1:8000", None, "http://"),
        ("http://me:secret@127.0.0.1:port", None, "port"),
        ("http://127.0.0.1", "secret\nmore", "line break"),
        ("http://127.0.0.1", "secret\0", "control"),
    ],
)
def test_refuses_a_bad_url_or_key_without_repeating_a_secret(url, key, cause):
    with pytest.raises(TilehaloError, match=cause) as caught:
        Client(url, key)
    assert "secret" not in str(caught.value)
