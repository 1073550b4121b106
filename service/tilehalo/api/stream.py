"""WS /stream: the server keeps a viewer's poses, and each message brings only the new ones."""

import asyncio
import logging
import random
from time import monotonic
from typing import TYPE_CHECKING

from picows import (
    WSAutoPingStrategy,
    WSCloseCode,
    WSFrame,
    WSListener,
    WSMsgType,
    WSTransport,
    WSUpgradeResponse,
    WSUpgradeResponseWithListener,
)
from picows.picows import WSProtocol  # type: ignore[attr-defined]
from pydantic import Field

from tilehalo.api.access import Headers, subprotocols
from tilehalo.api.connection import FREE_BYTES, LINGER_S, Connection
from tilehalo.api.drift import Promise
from tilehalo.api.metrics import SHED, STREAMS
from tilehalo.api.refusals import GONE, MAX_BODY, Refusal
from tilehalo.inference.predictor import Answer
from tilehalo.request.history import NEW_STREAM
from tilehalo.request.schema import PredictRequest
from tilehalo.store.recordings import Recording

if TYPE_CHECKING:
    from tilehalo.api.worker import Worker

SUBPROTOCOL = "tilehalo"
HANDSHAKE = (
    b"GET /stream HTTP/1.1\r\nupgrade: websocket\r\nconnection: upgrade\r\n"
    b"sec-websocket-version: %.8b\r\nsec-websocket-key: %.64b\r\n\r\n"
)
TEXT, BINARY, CONTINUATION = WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.CONTINUATION
PICOWS_LOG = logging.LoggerAdapter(logging.getLogger("picows"))  # picows would copy a plain logger for each stream


class StreamMessage(PredictRequest):
    """A request whose `history` holds only the new poses."""

    reset: bool = Field(False, description="Drop the poses that the server has kept, first.")


class Frames(WSProtocol):  # type: ignore[misc]
    """picows' framing, on a socket whose handshake the HTTP protocol has read and allowed."""

    def __init__(self, stream: "Stream", headers: Headers) -> None:
        chosen = {"Sec-WebSocket-Protocol": SUBPROTOCOL} if SUBPROTOCOL.encode() in subprotocols(headers) else None
        response = WSUpgradeResponse.create_101_response(chosen)
        super().__init__(
            host_port=None,
            ws_path=None,
            is_client_side=False,
            ws_listener_factory=lambda _: WSUpgradeResponseWithListener(response, stream),
            logger=PICOWS_LOG,
            disconnect_on_exception=True,
            websocket_handshake_timeout=None,
            enable_auto_ping=False,
            auto_ping_idle_timeout=0,
            auto_ping_reply_timeout=0,
            auto_ping_strategy=WSAutoPingStrategy.PING_WHEN_IDLE,
            enable_auto_pong=False,
            max_frame_size=MAX_BODY,
            extra_headers=None,
            read_buffer_init_size=2048,
        )
        self.stream = stream

    def feed(self, data: bytes) -> None:
        while data:
            room = self.get_buffer(len(data))
            size = min(len(room), len(data))
            room[:size], data = data[:size], data[size:]
            self.buffer_updated(size)

    def buffer_updated(self, size: int) -> None:
        stream = self.stream
        stream.unframed += size
        if stream.unframed > stream.most_unframed:
            stream.most_unframed = stream.unframed
        WSProtocol.buffer_updated(self, size)
        if stream.most_unframed > FREE_BYTES or stream.waiting:
            stream.account()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.stream.lost()


class Stream(WSListener, Connection[bytes]):
    def __init__(self, worker: "Worker") -> None:
        Connection.__init__(self, worker)
        self.unframed = 0
        self.most_unframed = 0  # picows' read buffer grows to this, and never shrinks
        self._poses = NEW_STREAM
        self._message: StreamMessage | None = None
        self._fragments: bytearray | None = None
        self._promise: Promise | None = None
        self._recording = Recording(worker.recorder) if worker.recorder else None
        self._closes_at = self.active + worker.settings.stream_age_s * random.uniform(0.75, 1)

    def adopt(self, transport: asyncio.Transport, headers: Headers, rest: bytes) -> None:
        self.transport = transport
        self.worker.connections.add(self)
        frames = Frames(self, headers)
        transport.set_protocol(frames)
        frames.connection_made(transport)
        version, key = (headers.get(b"sec-websocket-" + name, b"").strip() for name in (b"version", b"key"))
        frames.feed(HANDSHAKE % (version, key) + rest)

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._socket, worker = transport, self.worker
        self.unframed = 0
        worker.metrics.cells[STREAMS] += 1
        # A browser cannot see a handshake's status, so these are said with a close code.
        if worker.draining:
            self._close(WSCloseCode.SERVICE_RESTART, "the server is draining")
        elif worker.crowded or worker.metrics.cells[STREAMS] > worker.settings.max_streams:
            worker.metrics.add(SHED, "connections" if worker.crowded else "streams")
            self._close(WSCloseCode.TRY_AGAIN_LATER, "too many streams")

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self.worker.metrics.cells[STREAMS] -= 1

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        self.unframed = frame.tail_size
        kind = frame.msg_type
        if kind == TEXT and frame.fin and self._fragments is None and not self.closing:
            self.take(frame.get_payload_as_bytes(), frame.payload_size)
        elif kind == WSMsgType.CLOSE:
            self._close(WSCloseCode.OK, "")
            self.transport.close()
        elif self.closing or kind == WSMsgType.PONG:
            return
        elif kind == WSMsgType.PING:
            self.active = monotonic()
            transport.send_pong(frame.get_payload_as_bytes())
        else:
            self._assemble(frame)

    def _assemble(self, frame: WSFrame) -> None:
        if (frame.msg_type == CONTINUATION) == (self._fragments is None):
            self._close(WSCloseCode.PROTOCOL_ERROR, "a fragment is out of place")
            return
        message = self._fragments or bytearray()
        message += frame.get_payload_as_memoryview()
        self._fragments = None if frame.fin else message
        if len(message) > MAX_BODY:
            self._close(WSCloseCode.MESSAGE_TOO_BIG, f"a message takes at most {MAX_BODY >> 20} MiB")
        elif frame.fin:
            self.take(bytes(message), len(message))
        self.account()

    def start(self, message: bytes) -> None:
        self.body, self.arrived = message, monotonic()
        self.worker.live.submit(self)

    def read(self) -> PredictRequest | Refusal:
        if self.closing:
            return GONE
        self._message = message = StreamMessage.from_json(self.body)
        self.kept = NEW_STREAM if message.reset else self._poses
        return message

    def finish(self, reply: bytes, answer: Answer) -> None:
        message, worker = self._message, self.worker
        if message is None or self.closing or self.transport.is_closing():
            self.refuse(GONE)
            return
        self._poses = answer.kept
        if self._promise is not None:
            if message.reset:
                self._promise = None
            elif answer.kept.poses[-1, 0] >= self._promise.due_s:
                worker.drift.check(self._promise, answer.kept.poses)
                self._promise = None
        elif worker.drift.allowance:
            self._promise = worker.drift.promise(answer, message.coverage)
        if self._recording is not None:
            self._recording.add(message.video, answer.new, message.reset)
        self._socket.send(TEXT, reply)
        worker.metrics.answered("/stream", self._end() - self.arrived)
        if answer.kept.nbytes > FREE_BYTES:
            self.account()

    def refuse(self, refusal: Refusal) -> None:
        if self.closing or self.transport.is_closing():
            refusal = GONE
        elif refusal.shed:
            self._close(WSCloseCode.TRY_AGAIN_LATER, "the server is overloaded")
        else:
            self._socket.send(TEXT, refusal.body)
        self.worker.metrics.refused("/stream", refusal)
        self._end()

    def _end(self) -> float:
        now = monotonic()
        self._message = self.kept = None
        self.done(now)
        # A busy stream may never be idle at a sweep. It gets a moment to finish the messages that it has sent.
        if now > self._closes_at and (not self.waiting or now > self._closes_at + LINGER_S):
            self.expire(now)
        return now

    def close_within(self, seconds: float) -> None:
        """At a random moment, so that viewers do not all come back together."""
        self._closes_at = min(self._closes_at, monotonic() + random.uniform(0, seconds))

    def receiving(self) -> int:
        return self.most_unframed + len(self._fragments or b"") + self._poses.nbytes

    def evict(self) -> None:
        self.worker.metrics.add(SHED, "memory")
        self._close(WSCloseCode.TRY_AGAIN_LATER, "the server is short of memory")
        self.transport.abort()

    def expire(self, now: float) -> None:
        if now > self._closes_at:
            self._close(WSCloseCode.SERVICE_RESTART, "reconnect, and send the history again")
        elif now - self.active > self.worker.settings.idle_s:
            self._close(WSCloseCode.GOING_AWAY, "the stream was idle")

    def _close(self, code: WSCloseCode, reason: str) -> None:
        if not self.closing and not self.transport.is_closing():
            self._socket.send_close(code, reason.encode())
            self._fragments = None
            self.linger()
