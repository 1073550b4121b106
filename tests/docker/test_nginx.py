import re
import shutil
from contextlib import ExitStack

import httpx
import orjson
import pytest
from websockets.sync.client import connect

from load_tests import LOOPBACK, ROOT
from load_tests.servers import ALL_CORES, nginx, tilehalo
from tilehalo.engine.settings import Settings

pytestmark = pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")

REQUEST = {"history": [[10.0, 0.0], [12.5, 0.4]]}


def test_two_replicas_serve_through_nginx_and_either_may_stop(tmp_path):
    with ExitStack() as first, ExitStack() as second:
        a, b = (replica.enter_context(tilehalo(cores=ALL_CORES)) for replica in (first, second))
        with (
            nginx(tmp_path, [a.port, b.port], ALL_CORES) as proxy,
            httpx.Client(base_url=f"http://{LOOPBACK}:{proxy.port}", trust_env=False, timeout=30) as client,
        ):

            def answered():
                return all(len(client.post("/predict", json=REQUEST).json()["positions"]) == 25 for _ in range(10))

            assert answered()
            assert client.get("/metrics").status_code == 404

            # Past nginx's default limit of 1 MiB, and past the size at which it would spool poses to disk.
            batch = client.post("/predict/batch", json={"requests": [{"history": [[1.25, 2.25]] * 128}] * 1024})
            assert len(batch.request.content) > 2**20
            assert len(batch.json()["results"]) == 1024

            # As the playground opens it, from the proxy's own origin.
            with connect(f"ws://{LOOPBACK}:{proxy.port}/stream", origin=str(client.base_url), proxy=None) as stream:
                stream.send(orjson.dumps(REQUEST), text=True)
                assert len(orjson.loads(stream.recv(30))["positions"]) == 25

            first.close()
            assert answered()
            first.enter_context(tilehalo(port=a.port, cores=ALL_CORES))
            second.close()
            assert answered()


def test_nginx_outwaits_a_silent_stream_and_hangs_up_first_on_an_idle_connection():
    seconds = dict(re.findall(r"(\w+_timeout) (\d+)s;", (ROOT / "docker/nginx.conf").read_text()))
    assert int(seconds["keepalive_timeout"]) < Settings().idle_s < int(seconds["proxy_read_timeout"])
