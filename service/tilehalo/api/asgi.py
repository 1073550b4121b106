"""Runs the FastAPI app for the routes that are not predictions, in uvicorn's request cycle."""

import asyncio
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import httptools
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from tilehalo.api.logs import log
from tilehalo.api.refusals import GONE

if TYPE_CHECKING:
    from tilehalo.api.http import HttpConnection, Request
    from tilehalo.api.worker import Worker


async def run_app(worker: "Worker", connection: "HttpConnection", request: "Request") -> None:
    """None of these routes reads a body. Their replies are small enough to leave back-pressure to the connection."""
    url = httptools.parse_url(request.url)
    scope: Any = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": request.method.decode(),
        "scheme": "http",
        "root_path": "",
        "path": unquote(url.path or b"/"),
        "query_string": url.query or b"",
        "headers": list(request.headers.items()),
    }
    last = connection.is_last()
    headers = (worker.date_header + request.extra).splitlines()
    cycle = RequestResponseCycle(
        scope=scope,
        transport=connection.transport,
        flow=FlowControl(connection.transport),
        logger=log,
        access_logger=log,
        access_log=False,
        default_headers=[(name, value) for name, value in (header.split(b": ", 1) for header in headers)],
        message_event=asyncio.Event(),
        expect_100_continue=False,
        keep_alive=not last,
        on_response=lambda: None,
    )
    cycle.more_body = False
    cycle.message_event.set()
    status = 500

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if connection.transport.is_closing():
                cycle.disconnected, status = True, GONE.status
            await send(message)

        await worker.app(scope, receive, noting)

    await cycle.run_asgi(app)  # type: ignore[arg-type]
    connection.ended(status)
