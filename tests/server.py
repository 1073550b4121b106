"""Starts the real `tilehalo serve` on a free loopback port."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

PATIENCE_S = 60
COMMAND = (sys.executable, "-m", "tilehalo")


def until(condition, seconds=PATIENCE_S):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def environment(extra=None):
    """This process's variables, without the developer's own server settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TILEHALO_")} | (extra or {})


def samples_sum(families, name, labels):
    samples = (sample for family in families for sample in family.samples if sample.name == f"tilehalo_{name}")
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@dataclass
class Server:
    process: subprocess.Popen
    log_path: Path
    url: str = ""

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def log(self) -> str:
        return self.log_path.read_text()

    def events(self, message: str) -> list[dict]:
        lines = (json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["message"] == message]

    def is_listening(self) -> bool:
        said = self.events("listening")
        return bool(said) and len(self.events("a worker is ready")) >= said[0]["workers"]

    def metric(self, name: str, key: str | None = None, **labels: str) -> float:
        """The sum of the samples of `tilehalo_<name>` that have these labels."""
        request = urllib.request.Request(f"{self.url}/metrics", headers={"Authorization": f"Bearer {key}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
            return samples_sum(text_string_to_metric_families(reply.read().decode()), name, labels)

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE_S)


@contextmanager
def serve(*cli_args, env=None, command=COMMAND) -> Iterator[Server]:
    """One worker on a free port, unless the arguments or `env` say otherwise."""
    variables = environment({"TILEHALO_PORT": "0", "TILEHALO_WORKERS": "1"} | (env or {}))
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        arguments = [*command, "serve", *map(str, cli_args)]
        process = subprocess.Popen(arguments, env=variables, stdout=log, stderr=log, start_new_session=True)
        server = Server(process, Path(log.name))
        try:
            until(lambda: process.poll() is not None or server.is_listening())
            assert process.poll() is None, f"the server did not start:\n{server.log()}"
            server.url = server.events("listening")[0]["url"]
            yield server
            server.stop()
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
