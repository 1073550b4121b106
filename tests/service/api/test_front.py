"""The app under a test client and mounted in another app: every route, with its guards."""

import base64
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import WebSocketDenialResponse
from starlette.websockets import WebSocketDisconnect

from tests.server import samples_sum
from tests.service.api.wire import PLAIN, POISON, assert_same, looking, predictor
from tilehalo import Predictor
from tilehalo.api import create_app

KEY = "s3cret/key+with=odd?signs"
BEARER = {"Authorization": f"Bearer {KEY}"}
PLAYER = "https://player.example"


@pytest.fixture(scope="module")
def app():
    return create_app(api_key=KEY + "\n", origin="https://Player.example:443/")


@pytest.fixture(scope="module", params=["", "/halo", "/m"])
def prefix(request):
    return request.param


@pytest.fixture(scope="module")
def client(app, prefix):
    """Never entered, so the app gets no lifespan, and a new event loop for each request."""
    outer = FastAPI()
    outer.mount(prefix or "/unused", app)
    return TestClient(outer if prefix else app, base_url=f"http://testserver{prefix}")


def offer(key):
    return ["tilehalo", "bearer." + base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")]


def counted(client, **labels):
    families = text_string_to_metric_families(client.get("/metrics", headers=BEARER).text)
    return samples_sum(families, "requests_total", labels)


def test_every_door_answers_as_the_predictor_does(client, prefix):
    expected = predictor().predict(**PLAIN)
    with client.websocket_connect(f"{prefix}/stream", offer(KEY)) as websocket:
        assert websocket.accepted_subprotocol == "tilehalo"
        assert_same(client.post("/predict", json=PLAIN, headers=BEARER).json(), expected)
        websocket.send_json(PLAIN)
        assert_same(websocket.receive_json(), expected)
        websocket.send_text(" " * ((1 << 20) + 1))
        with pytest.raises(WebSocketDisconnect) as closed:
            websocket.receive_text()
        assert closed.value.code == 1009
    (result,) = client.post("/predict/batch", json={"requests": [PLAIN]}, headers=BEARER).json()["results"]
    assert_same(result, expected)


def test_callers_on_several_event_loops_each_get_their_own_reply(app):
    def ask(yaw):
        return TestClient(app).post("/predict", json=looking(yaw), headers=BEARER).json()

    with ThreadPoolExecutor(4) as threads:
        for yaw, reply in enumerate(threads.map(ask, range(20))):
            assert_same(reply, predictor().predict(**looking(yaw)))


@pytest.mark.parametrize("path", ["/predict", "/predict?x", "/%70redict", "/predict/batch", "/metrics", "/%6dodel"])
def test_the_key_is_needed(client, path):
    method = "POST" if "redict" in path else "GET"
    body = {"requests": []} if "batch" in path else PLAIN
    for wrong in [{}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {KEY}x"}, {"Authorization": KEY}]:
        reply = client.request(method, path, json=body, headers=wrong)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert client.request(method, path, json=body, headers=BEARER).status_code == 200


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS", "POST"])
def test_no_method_and_no_spelling_of_a_path_gets_round_the_key(client, method):
    for path in ["/model", "/model/", "/model%0A", "/playground/%2E%2E/model", "/metrics", "/trace"]:
        assert client.request(method, path).status_code in (401, 404, 405)


def test_a_proxys_prefix_does_not_get_round_the_key(app):
    for root_path, path in [("/m", "/model"), ("/halo", "/model"), ("/halo", "/halo/model"), ("/", "/model")]:
        assert TestClient(app, root_path=root_path).get(path).status_code == 401


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/tilehalo.js", "/tilehalo.d.ts", "/openapi.json"])
def test_probes_and_the_client_need_none(client, path):
    assert client.get(path).status_code == 200


@pytest.mark.parametrize("path", ["/docs", "/"])
def test_pages_need_none_and_load_only_from_this_app(client, prefix, path):
    page = client.get(path)
    links = re.findall(r'<(?:script|link)[^>]* (?:src|href)="([^"]+)"', page.text)
    assert links
    for url in (urljoin(str(page.url), link) for link in links):
        assert url.startswith(f"http://testserver{prefix}/")
        assert client.get(url).status_code == 200


def test_a_stream_is_refused_in_its_handshake(client, prefix):
    refused = [([], {}, 401), (offer("no"), {}, 401), (offer(KEY), {"Origin": "null"}, 403)]
    for subprotocols, headers, status in refused:
        stream = client.websocket_connect(f"{prefix}/stream", subprotocols, headers=headers)
        with pytest.raises(WebSocketDenialResponse) as denied, stream:
            pass
        assert denied.value.status_code == status


def test_an_allowed_origin_can_read_every_reply_and_needs_no_key_to_ask(client):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,content-type"}
    replies = [
        client.options("/predict", headers={"Origin": PLAYER} | asking),
        client.post("/predict", json=PLAIN, headers={"Origin": PLAYER} | BEARER),
        client.get("/model", headers={"Origin": PLAYER}),
        client.get("/tilehalo.js", headers={"Origin": PLAYER}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 401, 200]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {PLAYER}


def test_another_origin_is_refused_and_the_apps_own_is_not(client):
    reply = client.post("/predict", json=PLAIN, headers={"Origin": PLAYER + ".evil.example"} | BEARER)
    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers
    assert client.post("/predict", json=PLAIN, headers={"Origin": "http://testserver"} | BEARER).status_code == 200


def test_a_failure_is_counted_at_every_door_and_ends_no_stream(app, monkeypatch):
    def misbehave(self, requests, kept=None, answer=Predictor.answer):
        assert all(request.coverage != POISON["coverage"] for request in requests)
        return answer(self, requests, kept)

    monkeypatch.setattr(Predictor, "answer", misbehave)
    with TestClient(app, headers=BEARER) as client, client.websocket_connect("/stream") as websocket:
        alone = client.post("/predict", json=POISON)
        batch = client.post("/predict/batch", json={"requests": [PLAIN, POISON]})
        websocket.send_json(POISON)
        assert (alone.status_code, batch.status_code) == (500, 200)
        assert alone.json() == batch.json()["results"][1] == websocket.receive_json()
        websocket.send_json(PLAIN)
        assert "positions" in websocket.receive_json()
        assert [counted(client, route=r, status="500") for r in ("/predict", "/predict/batch", "/stream")] == [1] * 3
