"""The FastAPI app: probes, metrics, the manifest, the docs and the pages. `http` and `stream` answer predictions."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from tilehalo.api import openapi

if TYPE_CHECKING:
    from tilehalo.api.worker import Worker

PLAYGROUND = Path(__file__).parent / "playground"
CLIENT = Path(__file__).parent.parent / "client"
REVALIDATE = {"cache-control": "no-cache"}


class Health(BaseModel):
    status: Literal["ok"] = "ok"


def create_app(worker: "Worker") -> FastAPI:
    app = FastAPIOffline(
        title="tilehalo",
        version=version("tilehalo"),
        description=openapi.DESCRIPTION,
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
        if worker.draining:
            raise HTTPException(503, "the server is draining")
        return Health()

    @app.get("/model", summary="The active manifest, and the version that it is served as")
    async def model() -> dict[str, Any]:
        predictor = worker.model.predictor
        return {**predictor.manifest.model_dump(mode="json"), "version": predictor.version}

    @app.get("/metrics", summary="Prometheus text, over all workers", response_class=Response, responses=openapi.TEXT)
    async def metrics() -> Response:
        worker.metrics.beat()
        return Response(generate_latest(worker.metrics.board), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for path, probe in {"/healthz": healthz, "/readyz": readyz}.items():
        app.head(path, include_in_schema=False)(probe)
    _add_file(app.router, "/", PLAYGROUND / "index.html", "text/html")
    _add_file(app.router, "/tilehalo.js", CLIENT / "tilehalo.js", "text/javascript")
    _add_file(app.router, "/tilehalo.d.ts", CLIENT / "tilehalo.d.ts", "text/plain")
    app.mount("/playground", StaticFiles(directory=PLAYGROUND))
    openapi.extend(app, keyed=worker.settings.api_key is not None)
    return app


def _add_file(router: APIRouter, path: str, file: Path, media_type: str) -> None:
    async def send(_: object) -> Response:
        return FileResponse(file, media_type=media_type, headers=REVALIDATE)

    router.add_route(path, send, include_in_schema=False)
