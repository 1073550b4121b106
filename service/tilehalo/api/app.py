"""The FastAPI app: probes, metrics, the manifest, the docs and the pages. `front` answers predictions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from tilehalo.api import openapi
from tilehalo.api.front import Front
from tilehalo.engine.board import Board
from tilehalo.engine.engine import Engine
from tilehalo.engine.settings import Settings
from tilehalo.request.messages import Health

PLAYGROUND = Path(__file__).parent / "playground"
CLIENT = Path(__file__).parent.parent / "client"


def create_app(**options: Any) -> FastAPI:
    """The whole service, with its model warm.

    The options are those of `tilehalo serve`, such as `audience` and `api_key`. One that is not given is read from its
    variable, such as TILEHALO_AUDIENCE. Raises TilehaloError for a bad option or bundle.
    """
    settings = Settings.read(**options)
    app = behind_front(engine := Engine(settings, Board(settings.metrics_dir)))
    app.add_middleware(Front, engine)
    return app


def behind_front(engine: Engine) -> FastAPI:
    """The routes that are not predictions. They are unguarded until `Front` is put before them."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        engine.is_told_to_stop = True
        engine.start()
        yield
        await asyncio.to_thread(engine.stop)

    app = FastAPIOffline(
        title="tilehalo",
        version=version("tilehalo"),
        description=openapi.DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
        # Nothing is sent to anyone, whatever OpenTelemetry variables the host sets.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.get("/healthz", summary="Alive")
    async def healthz() -> Health:
        return Health()

    @app.get("/readyz", summary="A model is warm, and the server is not draining", responses={503: openapi.DRAINING})
    async def readyz() -> Health:
        if engine.draining:
            raise HTTPException(503, "the server is draining")
        return Health()

    @app.get("/model", summary="The active manifest, and the version that it is served as")
    async def model() -> dict[str, Any]:
        predictor = engine.model.predictor
        return {**predictor.manifest.model_dump(mode="json"), "version": predictor.version}

    @app.get("/metrics", summary="Prometheus text, over all workers", response_class=Response, responses=openapi.TEXT)
    async def metrics() -> Response:
        return Response(generate_latest(engine.board), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for path, probe in {"/healthz": healthz, "/readyz": readyz}.items():
        app.head(path, include_in_schema=False)(probe)
    _add_file(app, "/", PLAYGROUND / "index.html", "text/html")
    _add_file(app, "/tilehalo.js", CLIENT / "tilehalo.js", "text/javascript")
    _add_file(app, "/tilehalo.d.ts", CLIENT / "tilehalo.d.ts", "text/plain")
    app.mount("/playground", StaticFiles(directory=PLAYGROUND))
    openapi.extend(app, keyed=engine.settings.api_key is not None)
    engine.start()  # now, since a mounted app is never told that its server has started
    return app


def _add_file(app: FastAPI, path: str, file: Path, media_type: str) -> None:
    async def send(_: object) -> Response:
        return FileResponse(file, media_type=media_type, headers={"cache-control": "no-cache"})

    app.router.add_route(path, send, include_in_schema=False)
