import json
import re
import shutil
import subprocess

import psutil
import pytest
from jsonschema import validate

from tests.server import until
from tests.service.api.wire import PLAIN, ask, call, get, predictor, stream


def test_the_defaults_are_private(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert call(server, PLAIN, headers="Origin: https://other.example\r\n")[0] == 403
    call(server, {"history": [[123.456, 0]], "video": {"id": "my-video", "time_s": 0}})
    call(server, {"history": [[123.456, 99]]})
    get(server, "/my-path")
    for text in (server.log(), get(server, "/metrics")[1].decode()):
        assert not re.search(r"123\.456|my-video|my-path", text)
    assert all({"time", "level", "message"} <= json.loads(line).keys() for line in server.log().splitlines())


def test_the_manifest(server):
    assert get(server, "/model")[1] == predictor().manifest.model_dump(mode="json") | {"version": predictor().version}


def test_every_example_in_the_spec_works_and_its_reply_fits_the_spec(server):
    _, spec = get(server, "/openapi.json")
    assert set(spec["paths"]) == {"/predict", "/predict/batch", "/healthz", "/readyz", "/model", "/metrics"}
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(spec))) <= spec["components"]["schemas"].keys()
    for path in ["/predict", "/predict/batch"]:
        operation = spec["paths"][path]["post"]
        examples = [e["value"] for e in operation["requestBody"]["content"]["application/json"]["examples"].values()]
        for body, expected in [*((example, 200) for example in examples), ({}, 422)]:
            status, reply = call(server, body, path)
            assert (status, '"detail"' in json.dumps(reply)) == (expected, expected != 200)
            schema = operation["responses"][str(status)]["content"]["application/json"]["schema"]
            validate(reply, schema | {"components": spec["components"]})


def test_requests_are_counted_by_route_and_status(server):
    wanted = {
        ("/predict", "200"): 2,
        ("/predict", "422"): 1,
        ("/predict/batch", "200"): 1,
        ("/stream", "200"): 1,
        ("/stream", "422"): 1,
        ("other", "404"): 1,
    }

    def counts():
        by_label = {key: server.metric("requests_total", route=key[0], status=key[1]) for key in wanted}
        return by_label | {
            "predictions": server.metric("confidence_count"),
            "rows": server.metric("batch_size_sum"),
            "timed": server.metric("request_seconds_bucket", route="/predict", le="+Inf"),
        }

    before = counts()
    for body in (PLAIN, PLAIN, {}):
        call(server, body)
    call(server, {"requests": [PLAIN] * 3}, "/predict/batch")
    get(server, "/nowhere")
    with stream(server) as websocket:
        ask(websocket, PLAIN)
        ask(websocket, {})
        until(lambda: server.metric("streams") == 1)
    increase = {key: count - before[key] for key, count in counts().items()}
    assert increase == wanted | {"predictions": 6, "rows": 6, "timed": 2}
    assert server.metric("model_info", version=predictor().version) == server.metric("workers") == 1
    assert server.metric("inference_seconds_sum") > 0
    assert server.metric("cpu_seconds_total") > 0
    assert server.metric("memory_bytes") == pytest.approx(psutil.Process(server.process.pid).memory_info().rss, 0.1)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")
def test_prometheus_accepts_the_metrics(server):
    text = get(server, "/metrics")[1]
    assert b'tilehalo_inference_seconds_bucket{le="5e-05"}' in text
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
