"""Starts a server on loopback, watches it, and stops it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from load_tests import LOOPBACK, ROOT

ALL_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORES, GENERATOR_CORES = ALL_CORES[:1], ALL_CORES[-1:]
START_LIMIT_S = 120
STOP_LIMIT_S = 30
ONE_POSE = b'{"history": [[0.0, 0.0]]}'

Word = str | int | Path


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def fetch(port: int, path: str, body: bytes | None = None) -> tuple[int, bytes]:
    """A GET, or with a body a POST, on a connection of its own."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()


def pinned(command: Sequence[Word], cores: Sequence[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]


@dataclass
class Server:
    port: int
    process: subprocess.Popen[bytes]
    start_s: float = 0
    """From the command's start to its first good reply."""

    def family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def memory_mb(self, *, family: bool = True) -> float:
        """Resident memory, summed over its processes. Finding them takes long enough to disturb a timed load."""
        members = self.family() if family else [psutil.Process(self.process.pid)]
        return sum(member.memory_info().rss for member in members) / 1e6

    def cpu_s(self) -> float:
        return float(sum(sum(member.cpu_times()[:2]) for member in self.family()))

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(fetch(self.port, "/metrics")[1].decode())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def running(
    command: Sequence[Word],
    port: int,
    *,
    env: Mapping[str, str] | None = None,
    cores: Sequence[int] = SERVER_CORES,
    probe: tuple[str, bytes | None] = ("/predict", ONE_POSE),
) -> Iterator[Server]:
    # The caller's own settings, such as a key or a recording folder, are not the trial's.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TILEHALO_")}
    with tempfile.NamedTemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            pinned(command, cores), cwd=ROOT, env=inherited | dict(env or {}), stdout=log, stderr=log, process_group=0
        )
        try:
            while True:
                with suppress(OSError, HTTPException):
                    if fetch(port, *probe)[0] == 200:
                        break
                if process.poll() is not None or time.perf_counter() - began > START_LIMIT_S:
                    raise ChildProcessError(f"{command[0]} did not get ready:\n{Path(log.name).read_text()[-4000:]}")
                time.sleep(0.02)
            yield Server(port, process, time.perf_counter() - began)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_LIMIT_S)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def tilehalo(
    *options: Word, port: int | None = None, workers: int = 1, cores: Sequence[int] = SERVER_CORES
) -> AbstractContextManager[Server]:
    port = port or free_port()
    serve: list[Word] = [sys.executable, "-m", "tilehalo", "serve", "--host", LOOPBACK, "--port", port]
    return running([*serve, "--workers", workers, *options], port, cores=cores)


def nginx(folder: Path, replica_ports: Sequence[int], cores: Sequence[int]) -> AbstractContextManager[Server]:
    """docker/nginx.conf, with its addresses moved to loopback and its files to `folder`."""
    port = free_port()
    config = (ROOT / "docker/nginx.conf").read_text()
    for old, new in {
        "/tmp/": f"{folder}/",
        "worker_processes auto": "worker_processes 1",
        "listen 8080": f"listen {LOOPBACK}:{port}",
        "tilehalo-a:8000": f"{LOOPBACK}:{replica_ports[0]}",
        "tilehalo-b:8000": f"{LOOPBACK}:{replica_ports[1]}",
    }.items():
        if old not in config:
            raise ValueError(f"docker/nginx.conf no longer holds {old!r}.")
        config = config.replace(old, new)
    (folder / "nginx.conf").write_text(config)
    return running(["nginx", "-e", "stderr", "-g", "daemon off;", "-c", folder / "nginx.conf"], port, cores=cores)
