"""One HTTP connection, in place of uvicorn's httptools protocol.

The prediction routes go from the parser's callbacks to the batcher and back, with no task, scope or future, which
together would cost more than the model. Every other route runs the FastAPI app in uvicorn's own request cycle.
"""

import asyncio
from time import monotonic
from typing import TYPE_CHECKING, cast
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from tilehalo.api import bulk, refusals
from tilehalo.api.access import PREFLIGHT, Headers
from tilehalo.api.asgi import run_app
from tilehalo.api.connection import FREE_BYTES, Connection
from tilehalo.api.metrics import ROUTES, SHED
from tilehalo.api.refusals import GONE, MAX_BATCH_BODY, MAX_BODY, MAX_HEAD, OVERLOADED, Refusal
from tilehalo.api.stream import Stream
from tilehalo.inference.predictor import Answer
from tilehalo.request.schema import PredictRequest

if TYPE_CHECKING:
    from tilehalo.api.worker import Worker

ROUTE_OF = {route.encode(): route for route in ROUTES}
REPLY = b"%b%b%bcontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
OK = STATUS_LINE[200]
CLOSE, KEEP_ALIVE = b"connection: close\r\n", b"connection: keep-alive\r\n"


class Request:
    __slots__ = ("body", "extra", "headers", "last", "limit", "method", "refusal", "route", "url")

    def __init__(self) -> None:
        self.url = self.method = self.body = b""
        self.headers: Headers = {}
        self.route = "other"
        self.limit = MAX_BODY
        self.refusal: Refusal | None = None
        self.extra = b""  # headers for the reply
        self.last = False


class HttpConnection(Connection[Request], asyncio.Protocol):
    def __init__(self, worker: "Worker") -> None:
        super().__init__(worker)
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._incoming = self._current = Request()
        self._chunks = bytearray()
        self._began = 0.0  # when a request that is still arriving began
        self._headless = 0  # bytes since the last of a body
        self._ended = False  # nothing more will be parsed

    # The transport's side

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.worker.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._parser = None  # it refers back to us
        self.lost()

    def eof_received(self) -> bool:
        """A client may stop sending and still want its replies."""
        self._ended = True
        if self.closing or not (self.busy or self.waiting):
            return False
        (self.waiting[-1][0] if self.waiting else self._current).last = True
        return True

    def data_received(self, data: bytes) -> None:
        if self._ended or self._parser is None:
            return
        self._headless += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._upgrade(data[upgrade.args[0] :])
            return
        except httptools.HttpParserError:
            self._cut_short(refusals.MALFORMED)
        if self._headless > MAX_HEAD:
            self._cut_short(refusals.HEAD_TOO_LARGE)
        if self._began or self.waiting or len(self.body) > FREE_BYTES:
            self.account()

    # The parser's side

    def on_message_begin(self) -> None:
        self._incoming = Request()
        self._began = monotonic()

    def on_url(self, url: bytes) -> None:
        self._incoming.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        headers, name = self._incoming.headers, name.lower()
        headers[name] = headers[name] + b", " + value if name in headers else value

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        request = self._incoming
        headers = request.headers
        request.method = method = self._parser.get_method()
        request.route = route = ROUTE_OF.get(request.url) or _route(request.url)
        request.refusal, request.extra = self.worker.access.check(route, method, headers)
        if not self._parser.should_keep_alive():
            request.last = True
        elif b"connection" in headers:  # an HTTP/1.0 client needs to be told
            request.extra += KEEP_ALIVE
        if route == "/predict/batch":
            request.limit = MAX_BATCH_BODY
        if int(headers.get(b"content-length", 0)) > request.limit:
            self._cut_short(request.refusal or refusals.too_large(request.limit))
        elif b"expect" in headers and not self._parser.should_upgrade():
            if request.refusal:
                self._cut_short(request.refusal)
            elif not (self.busy or self.waiting or self._ended):  # it must not overtake an earlier reply
                self.transport.write(STATUS_LINE[100] + b"\r\n")

    def on_body(self, chunk: bytes) -> None:
        self._headless = 0
        request = self._incoming
        if self._ended or request.refusal:
            return
        if not request.body:
            request.body = chunk  # nearly always the whole of it
        else:
            self._chunks += chunk
            if self.receiving() > request.limit:
                self._cut_short(refusals.too_large(request.limit))

    def on_message_complete(self) -> None:
        assert self._parser is not None
        if self._ended or self._parser.should_upgrade():
            return
        request = self._incoming
        self._began = self._headless = 0
        if self._chunks:
            request.body += self._chunks
            self._chunks.clear()
        self._ended = request.last = request.last or self.worker.stopping
        self.take(request, len(request.body) + len(request.url))

    def _cut_short(self, refusal: Refusal) -> None:
        """Refuse the request that is arriving, after the replies before it, and then close."""
        if self._ended:
            return
        self._ended = True
        request = self._incoming if self._began else Request()
        request.refusal, request.last, request.body = refusal, True, b""
        self._chunks.clear()
        self.take(request, 0)

    def _upgrade(self, rest: bytes) -> None:
        request = self._incoming
        protocol = request.headers.pop(b"upgrade", b"").strip().lower()
        if self._ended or not protocol or self.busy or self.waiting:
            self._cut_short(refusals.MALFORMED)
        elif request.refusal:
            self._cut_short(request.refusal)
        elif protocol == b"websocket" and request.route == "/stream" and request.method == b"GET":
            self.worker.connections.remove(self)
            self.worker.buffers.hold(self, 0)
            self._parser = None
            Stream(self.worker).adopt(self.transport, request.headers, rest)
        else:
            # Such as Java's offer of HTTP/2. The parser has skipped the body, so parse it again without the offer.
            self._parser = httptools.HttpRequestParser(self)
            head = b"".join(b"%b: %b\r\n" % header for header in request.headers.items())
            self._headless = 0
            self.data_received(b"%b %b HTTP/1.1\r\n%b\r\n%b" % (request.method, request.url, head, rest))

    # Answering

    def start(self, message: Request) -> None:
        self._current, route, worker = message, message.route, self.worker
        self.body, message.body, self.arrived = message.body, b"", monotonic()
        if message.refusal:
            self.refuse(message.refusal)
        elif message.method == b"OPTIONS" and b"access-control-request-method" in message.headers:
            self.refuse(Refusal(200, b"{}", PREFLIGHT))
        elif route == "/stream":
            self.refuse(refusals.WEBSOCKET_ONLY)
        elif route != "/predict" and route != "/predict/batch":
            worker.spawn(run_app(worker, self, message))
        elif message.method != b"POST":
            self.refuse(refusals.POST_ONLY)
        elif worker.crowded:
            message.last = True
            self.refuse(OVERLOADED["connections"])
        elif len(self.body) > FREE_BYTES and worker.buffers.full:
            self.refuse(OVERLOADED["memory"])
        elif route == "/predict":
            worker.live.submit(self)
        elif worker.bulk.has_room():
            worker.bulk.submit_all(bulk.jobs_of(self))
        else:
            self.refuse(OVERLOADED["queue"])

    def read(self) -> PredictRequest | Refusal:
        return GONE if self.gone else PredictRequest.from_json(self.body)

    def finish(self, reply: bytes, answer: Answer | None) -> None:
        if self.transport.is_closing():
            self.refuse(GONE)
        else:
            self._send(OK, b"", reply)
            self.worker.metrics.answered(self._current.route, self.active - self.arrived)

    def refuse(self, refusal: Refusal) -> None:
        if self.transport.is_closing():
            self.ended(GONE.status)
            return
        # A preflight is not a prediction, and is kept out of their counts.
        self.worker.metrics.refused("other" if refusal.status == 200 else self._current.route, refusal)
        self._send(STATUS_LINE[refusal.status], refusal.headers, refusal.body)

    def ended(self, status: int) -> None:
        """Close the books on a request whose reply, if any, was not written here."""
        self.worker.metrics.count(self._current.route, status)
        self.done(monotonic())
        if self._current.last and not self.transport.is_closing():  # the client stopped sending meanwhile
            self.transport.close()

    def is_last(self) -> bool:
        """Whether the connection closes after the reply that is about to be written."""
        request = self._current
        if request.last or (self.worker.draining and not self.waiting):
            request.extra = request.extra.removesuffix(KEEP_ALIVE)
            return True
        return False

    def _send(self, status_line: bytes, headers: bytes, body: bytes) -> None:
        request, worker = self._current, self.worker
        last = self.is_last()
        headers += request.extra
        if last:
            headers += CLOSE
        reply = REPLY % (status_line, worker.date_header, headers, len(body), body)
        self.transport.write(reply[: -len(body)] if request.method == b"HEAD" else reply)
        self.done(monotonic())
        if last and (self._began or self.waiting):
            self._ended = True
            self.transport.write_eof()
            self.linger()
        elif last:
            self.transport.close()

    # Limits

    def receiving(self) -> int:
        return len(self._incoming.body) + len(self._chunks) + self._headless if self._began and not self._ended else 0

    def evict(self) -> None:
        if self.receiving() and not (self.blocked or self.waiting):
            self._cut_short(OVERLOADED["memory"])
        else:
            self.worker.metrics.add(SHED, "memory")
            self.transport.abort()

    def expire(self, now: float) -> None:
        if self._began:
            if self.is_slow(now - max(self._began, self.active), self.receiving()):
                self._cut_short(refusals.TOO_SLOW)
        elif now - self.active > self.worker.idle_s:
            self.transport.close()


def _route(url: bytes) -> str:
    """The route of a URL with a query, a host or escapes."""
    path = unquote(httptools.parse_url(url).path or b"/")
    return path if path in ROUTES else "other"
