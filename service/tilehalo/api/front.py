"""The middleware that every request passes: it guards, counts, and answers the prediction routes itself.

An ordinary FastAPI route costs more than the model does, so only the other routes go on to the router.
"""

from collections.abc import Awaitable
from functools import partial

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tilehalo.api.access import Access
from tilehalo.api.buffers import Buffers
from tilehalo.api.posts import MAX_BODY_BYTES, Posts
from tilehalo.api.refusals import HEADERS_OF, Refusal, status_of
from tilehalo.api.stream import Streams
from tilehalo.engine.engine import Engine
from tilehalo.engine.metrics import REQUESTS, ROUTES, SHED, STATUSES
from tilehalo.errors import Overloaded, TilehaloError

FOREIGN = Refusal(403, "this origin is not allowed; the operator can allow it with --origin")


class Front:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app, self._access, self._board, buffers = app, Access(engine.settings), engine.board, Buffers()
        self._posts, self.streams = Posts(engine, buffers), Streams(engine, buffers)
        self._with_cors = CORSMiddleware(
            self._answer,
            allow_origin_regex=".*",  # a foreign origin does not get this far
            allow_methods=["GET", "POST"],
            allow_headers=["authorization"],
            expose_headers=["retry-after"],
            max_age=2 * 3600,
        )

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "lifespan":
            return self._app(scope, receive, send)
        if b"origin" not in (headers := dict(scope["headers"])):
            return self._answer(scope, receive, send)
        if self._access.allows_origin(headers[b"origin"], headers.get(b"host", b""), scope.get("server")):
            return self._with_cors(scope, receive, send)
        return self._refuse(FOREIGN, scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, headers = _route(scope), dict(scope["headers"])
        try:
            if not self._access.allows_caller(route, headers.get(b"authorization", b""), scope.get("subprotocols", ())):
                raise Refusal(401, "the API key is missing or wrong")
            if route in MAX_BODY_BYTES:
                if scope.get("method") != "POST":
                    raise Refusal(405, "use POST")
                await self._posts.answer(route, int(headers.get(b"content-length", 0)), scope, receive, send)
            elif route == "/stream":
                if scope["type"] != "websocket":
                    raise Refusal(426, "/stream is a WebSocket")
                await self.streams.answer(scope, receive, send)
            else:
                await self._app(scope, receive, partial(self._send_counted, route, send))
        except TilehaloError as error:
            await self._refuse(error.with_traceback(None), scope, receive, send)  # whose frames hold the body

    async def _refuse(self, error: TilehaloError, scope: Scope, receive: Receive, send: Send) -> None:
        if isinstance(error, Overloaded):
            self._board.add(SHED, error.ran_out)
        response = Response(error.as_json(), status := status_of(error), HEADERS_OF.get(status), "application/json")
        await response(scope, receive, partial(self._send_counted, _route(scope), send))

    async def _send_counted(self, route: str, send: Send, message: Message) -> None:
        if status := message.get("status"):
            known = status if status in STATUSES else 400 if status < 500 else 500
            self._board.add(REQUESTS, route if route in ROUTES else "other", known)
        await send(message)


def _route(scope: Scope) -> str:
    """The path below the prefix that the app is mounted at, as the router will match it."""
    path: str = scope["path"]
    prefix = scope.get("root_path", "")
    return path[len(prefix) :] if path.startswith(prefix + "/") else path
