"""schemathesis on the server's own OpenAPI spec: no 5xx, and only finite numbers in the documented shape."""

import os
import subprocess
import sys
from pathlib import Path

from load_tests import LOOPBACK, ROOT
from load_tests.bench import Bench
from load_tests.servers import tilehalo

SECONDS = 60
CHECKS = "not_a_server_error,response_schema_conformance,finite_numbers"


async def run(bench: Bench) -> None:
    with tilehalo("--audience", bench.audience) as server:
        command = [str(Path(sys.executable).with_name("schemathesis")), "run"]
        command += [f"http://{LOOPBACK}:{server.port}/openapi.json", "--checks", CHECKS, "--seed", "0"]
        command += ["--max-time", str(round(bench.seconds))]
        env = os.environ | {"SCHEMATHESIS_HOOKS": "load_tests.finite", "PYTHONPATH": str(ROOT), "NO_PROXY": LOOPBACK}
        status = subprocess.run(command, cwd=bench.folder, env=env, timeout=10 * bench.seconds + 60).returncode
        bench.show("requests", server.metric("tilehalo_requests_total"))
        for route in ("/predict", "/predict/batch"):
            bench.bar(
                f"good replies from {route}",
                server.metric("tilehalo_requests_total", route=route, status="200"),
                ">",
                1,
            )
        bench.bar("replies with status 500", server.metric("tilehalo_requests_total", status="500"), "==", 0)
    bench.bar("schemathesis's exit status", status, "==", 0)
