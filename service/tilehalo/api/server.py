"""`tilehalo serve`: the app, handed to uvicorn, which does HTTP, WebSockets, workers and draining."""

import asyncio
import gc
import logging
import math
import os
import resource
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import loky
import uvicorn
from uvicorn.config import STARTUP_FAILURE

from tilehalo import process
from tilehalo.api.app import behind_front
from tilehalo.api.front import Front
from tilehalo.engine import logs
from tilehalo.engine.board import Board
from tilehalo.engine.engine import Engine
from tilehalo.engine.settings import Settings
from tilehalo.errors import TilehaloError
from tilehalo.files import write_atomically
from tilehalo.request.messages import MAX_REQUEST_BYTES

STOP_S = 10  # the longest wait for requests in flight, after the drain
FAULT = "fault"  # the file, among the workers' metrics, in which one of them says why it could not start
OPEN_FILES = 40_000


def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. One worker runs in this process."""
    logs.configure()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # the usual soft limit of 1,024 would cap the streams
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, OPEN_FILES), most_files))
    # uvicorn ends by raising the signal again, but a drain that finishes is a success.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    workers = settings.workers or (1 if settings.device == "cuda" else loky.cpu_count())  # which knows cgroups' quotas
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(settings))
        shared = Path(stack.enter_context(TemporaryDirectory(prefix="tilehalo-"))) if workers > 1 else None
        os.environ.update(settings.model_copy(update={"workers": workers, "metrics_dir": shared}).variables())
        Thread(target=_announce, args=(*listener.getsockname()[:2], workers), daemon=True).start()
        uvicorn.run(
            "tilehalo.api.server:worker_app",
            factory=True,
            interface="asgi3",
            fd=listener.fileno(),
            backlog=4096,
            workers=workers,
            timeout_worker_healthcheck=30,
            timeout_keep_alive=math.ceil(settings.idle_s),
            timeout_lame_duck=math.ceil(settings.drain_s),
            timeout_graceful_shutdown=STOP_S,
            http="zttp",  # httptools buffers headers without limit, and drops the body after an offer of HTTP/2
            ws="websockets-sansio",
            ws_max_size=MAX_REQUEST_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=None,
            log_level="error",  # below that, any client could fill the log
        )
        if shared and (fault := shared / FAULT).exists():
            raise TilehaloError(fault.read_text())


def _bind(settings: Settings) -> socket.socket:
    """Bound here, so that port 0 has a number and a busy port is one plain line. It listens once a model is warm."""
    try:
        family, *_, address = min(socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM))
        listener = socket.socket(family)  # IPv4 if the name has both
        # Connections inherit these.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":  # the kernel drops a client that does not read its replies
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(settings.slow_s * 1000))
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise TilehaloError(f"cannot listen on {settings.host}:{settings.port}: {cause}") from None
    return listener


def _announce(host: str, port: int, workers: int) -> None:
    """Log the address as soon as it takes connections."""
    while True:
        with suppress(OSError), socket.create_connection((host, port)):
            break
        time.sleep(0.02)
    logs.event(logging.INFO, "listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}", workers=workers)


def worker_app() -> Front:
    """The app of `create_app`. Nobody can add middleware here, so `Front` goes outside FastAPI's own, which is slow."""
    logs.configure()
    process.configure_heap()
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own would keep 30 MB between recordings
    settings = Settings.read()
    board = Board(settings.metrics_dir)
    try:
        engine = Engine(settings, board)
    except (TilehaloError, OSError) as error:
        if settings.metrics_dir is None:
            raise
        logs.event(logging.ERROR, "a worker could not start", cause=str(error))
        if not board.inherited:  # otherwise the others go on serving, and uvicorn tries again
            write_atomically(settings.metrics_dir / FAULT, str(error).encode(errors="replace"))
        # At once: uvicorn waits out its whole health check on a worker that is asked while it winds down.
        os._exit(1 if board.inherited else STARTUP_FAILURE)
    app = Front(behind_front(engine), engine)

    def drain() -> None:
        logs.event(logging.INFO, "draining")
        app.streams.drain(within_s=settings.drain_s / 2)

    # uvicorn drains HTTP by itself, but does not tell the app, which has to fail /readyz and move its streams on.
    loop, uvicorns = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)
    assert callable(uvicorns)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *signalled: (loop.call_soon_threadsafe(drain), uvicorns(*signalled)))
    # The loop gives up the GIL many times a batch, and each time would wait this long for a loading thread.
    sys.setswitchinterval(1e-4)
    gc.freeze()  # collections need not walk the libraries
    logs.event(logging.INFO, "a worker is ready", model=engine.model.predictor.version)
    return app
