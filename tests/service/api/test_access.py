import base64

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.server import serve
from tests.service.api.wire import PLAIN, Wire, ask, post, stream
from tilehalo.api.access import Access
from tilehalo.api.settings import Settings
from tilehalo.errors import TilehaloError

KEY = "s3cret/key+with=odd?signs"
BEARER = {"Authorization": f"Bearer {KEY}"}
PLAYER = "https://player.example"


@pytest.fixture(scope="module")
def server():
    with serve("--origin", "https://Player.example:443/", env={"TILEHALO_API_KEY": KEY + "\n"}) as server:
        yield server
        assert KEY not in server.log()


@pytest.fixture(scope="module")
def client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


def offer(key):
    return ["tilehalo", "bearer." + base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")]


@pytest.mark.parametrize("path", ["/predict", "/predict?x", "/%70redict", "/predict/batch", "/metrics", "/%6dodel"])
def test_the_key_is_needed(client, path):
    method = "POST" if "redict" in path else "GET"
    body = {"requests": []} if "batch" in path else PLAIN
    for wrong in [{}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {KEY}x"}, {"Authorization": KEY}]:
        reply = client.request(method, path, json=body, headers=wrong)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert client.request(method, path, json=body, headers=BEARER).status_code == 200


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/tilehalo.js", "/docs", "/openapi.json"])
def test_probes_and_pages_need_none(client, path):
    assert client.get(path).status_code == 200


def test_a_client_that_waits_for_continue_is_refused_before_it_sends(server):
    with Wire(server) as wire:
        head = post(PLAIN, headers="Expect: 100-continue\r\n").partition(b"{")[0]
        assert wire.send(head).reply()[0] == 401


@pytest.mark.parametrize("method", ["GET", "OPTIONS", "HEAD", "POST", "PUT"])
@pytest.mark.parametrize("preflight", ["", "Access-Control-Request-Method: GET\r\n"])
def test_no_method_opens_a_stream_without_the_key(server, method, preflight):
    upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    nonce = f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}\r\n"
    with Wire(server) as wire:
        wire.send(f"{method} /stream HTTP/1.1\r\nHost: localhost\r\n{upgrade}{nonce}{preflight}\r\n".encode())
        assert wire.reply()[0] == 401


def test_a_stream_takes_the_key_as_a_subprotocol_or_a_header(server):
    for options in [{"subprotocols": offer(KEY), "origin": PLAYER}, {"additional_headers": BEARER}]:
        with stream(server, **options) as websocket:
            assert websocket.subprotocol == ("tilehalo" if "subprotocols" in options else None)
            assert "positions" in ask(websocket, PLAIN)
    refused = [({}, 401), ({"subprotocols": offer("no")}, 401), ({"subprotocols": offer(KEY), "origin": "null"}, 403)]
    for options, status in refused:
        with pytest.raises(InvalidStatus) as error:
            stream(server, **options)
        assert error.value.response.status_code == status


def test_an_allowed_origin_can_read_every_reply_and_needs_no_key_to_ask(client):
    preflight = client.options("/predict", headers={"Origin": PLAYER, "Access-Control-Request-Method": "POST"})
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    replies = [
        preflight,
        client.post("/predict", json=PLAIN, headers={"Origin": PLAYER} | BEARER),
        client.post("/predict", json=PLAIN, headers={"Origin": PLAYER}),
        client.get("/tilehalo.js", headers={"Origin": PLAYER}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 401, 200]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {PLAYER}


def test_another_origin_is_refused_and_the_servers_own_is_not(server, client):
    reply = client.post("/predict", json=PLAIN, headers={"Origin": PLAYER + ".evil.example"} | BEARER)
    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers
    assert client.post("/predict", json=PLAIN, headers={"Origin": server.url} | BEARER).status_code == 200


@pytest.mark.parametrize(
    ("settings", "origin", "host", "allowed"),
    [
        ({}, "http://localhost:8000", "localhost:8000", True),
        ({}, "http://[::1]:8000", "[::1]:8000", True),
        ({}, "http://localhost:3000", "localhost:8000", False),
        ({}, "null", "", False),
        ({}, "http://rebound.example:8000", "rebound.example:8000", False),
        ({"host": "0.0.0.0"}, "https://halo.example", "halo.example", True),
        ({"host": "0.0.0.0"}, "null", "", False),
        ({"origins": ("*",)}, "https://any.example", "localhost", True),
        ({"origins": ("http://a.example,http://b.example:81",)}, "http://b.example:81", "localhost", True),
    ],
)
def test_origins(settings, origin, host, allowed):
    headers = {b"origin": origin.encode(), b"host": host.encode()}
    assert (Access(Settings(**settings)).check("/stream", b"GET", headers)[0] is None) == allowed


@pytest.mark.parametrize("settings", [{"origins": ("a.example",)}, {"origins": (PLAYER + "/app",)}, {"api_key": " "}])
def test_settings_that_would_not_do_what_was_meant_are_refused(settings):
    with pytest.raises(TilehaloError):
        Access(Settings(**settings))
