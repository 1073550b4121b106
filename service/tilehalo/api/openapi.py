"""The prediction routes' part of the OpenAPI document, made from the models that validate them."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from tilehalo.api.access import KEYED
from tilehalo.request.examples import BATCH_EXAMPLES, EXAMPLES
from tilehalo.request.messages import BatchReply, BatchRequest, Invalid, StreamMessage, Unanswered
from tilehalo.request.schema import PredictReply, PredictRequest

DESCRIPTION = """Where a 360° viewer will look in the next 5 s, how sure that is, and which tiles to fetch.

`WS /stream` takes one `StreamMessage` a message, and answers each in order with a `PredictReply` or an `Invalid`."""
REFERENCE = "#/components/schemas/{model}"


def _json(model: type[BaseModel], **more: object) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": REFERENCE.format(model=model.__name__)}, **more}}


def _refused(description: str) -> dict[str, Any]:
    return {"description": description, "content": _json(Unanswered)}


DRAINING = _refused("The server is draining.")
TEXT: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}


def _post(name: str, summary: str, request: type[BaseModel], reply: type[BaseModel], examples: object) -> object:
    retry_after = {"Retry-After": {"description": "Seconds.", "schema": {"type": "integer"}}}
    body = {"required": True, "content": _json(request, examples=examples)}
    responses = {
        "200": {"description": "The prediction.", "content": _json(reply)},
        "403": _refused("The origin is not allowed."),
        "413": _refused("The body is over its limit: 1 MiB, or 16 MiB for a batch."),
        "422": {"description": "The request is invalid.", "content": _json(Invalid)},
        "503": {**_refused("The server is overloaded."), "headers": retry_after},
    }
    return {"post": {"operationId": name, "summary": summary, "requestBody": body, "responses": responses}}


def extend(app: FastAPI, keyed: bool) -> None:
    own_routes = app.openapi

    @cache
    def document() -> dict[str, Any]:
        spec = own_routes()
        models = (BatchRequest, BatchReply, StreamMessage, Unanswered)
        _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=REFERENCE)
        spec["components"]["schemas"] |= schemas["$defs"]
        spec["paths"] = {
            "/predict": _post("predict", "One viewer's next 5 s", PredictRequest, PredictReply, EXAMPLES),
            "/predict/batch": _post("predict_batch", "Many at once", BatchRequest, BatchReply, BATCH_EXAMPLES),
            **spec["paths"],
        }
        if keyed:
            spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for operation in (op for path in KEYED & set(spec["paths"]) for op in spec["paths"][path].values()):
                operation["security"] = [{"key": []}]
                operation["responses"]["401"] = _refused("The API key is missing or wrong.")
        return spec

    app.openapi = document  # type: ignore[method-assign]
