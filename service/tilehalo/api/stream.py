"""WS /stream: one reply for each message, in order. The next is not read until the last reply is on its way."""

import asyncio
import random
from contextlib import suppress
from typing import Any

from starlette import status
from starlette.types import Receive, Scope, Send

from tilehalo.api.buffers import Buffers
from tilehalo.api.refusals import status_of
from tilehalo.engine.batcher import Batcher
from tilehalo.engine.engine import Engine
from tilehalo.engine.metrics import REQUEST_SECONDS, REQUESTS, SHED, STREAMS
from tilehalo.engine.streams import Message
from tilehalo.errors import Overloaded
from tilehalo.request.messages import MAX_REQUEST_BYTES

SUBPROTOCOL = "tilehalo"
YOUNGEST_CLOSE = 0.75
"""Streams close between this share of their maximum age and all of it, so that viewers do not all return together."""
IDLE = status.WS_1001_GOING_AWAY, "the stream was idle"
TOO_BIG = status.WS_1009_MESSAGE_TOO_BIG, f"a message takes at most {MAX_REQUEST_BYTES >> 20} MiB"
RECONNECT = status.WS_1012_SERVICE_RESTART, "reconnect, and send the history again"


class Streams:
    def __init__(self, engine: Engine, buffers: Buffers) -> None:
        self._engine, self._buffers = engine, buffers
        self._closes_at: dict[asyncio.Task[Any] | None, float] = {}  # by each open stream's task, on the loop's clock

    def drain(self, within_s: float) -> None:
        self._engine.draining, deadlines = True, self._engine.on_loop().deadlines
        deadlines.earliest = now = deadlines.loop.time()
        for task, closes_at in self._closes_at.items():
            self._closes_at[task] = min(closes_at, now + random.uniform(0, within_s))
            if task in deadlines.due:
                deadlines.due[task] = min(deadlines.due[task], self._closes_at[task])

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        chosen = SUBPROTOCOL if SUBPROTOCOL in scope.get("subprotocols", ()) else None
        with suppress(OSError):  # the client has gone
            # A browser cannot see a handshake's status, so a server with no room says so with a close code.
            await send({"type": "websocket.accept", "subprotocol": chosen})
            try:
                close = RECONNECT if self._engine.draining else await self._open(receive, send)
            except Overloaded as error:
                self._engine.board.add(SHED, error.with_traceback(None).ran_out)
                close = status.WS_1013_TRY_AGAIN_LATER, str(error)
            if close:
                await send({"type": "websocket.close", "code": close[0], "reason": close[1]})
        if not (self._closes_at or self._engine.is_told_to_stop):  # it may be stopping, and a server waits for streams
            await asyncio.to_thread(self._engine.capture.flush)

    async def _open(self, receive: Receive, send: Send) -> tuple[int, str] | None:
        """Answer until the stream must close, and say how. None means that the client has left."""
        engine, now = self._engine, asyncio.get_running_loop().time
        if len(self._closes_at) >= engine.settings.max_streams:
            raise Overloaded("streams")
        stream, task, (batcher, _, deadlines) = engine.open_stream(), asyncio.current_task(), engine.on_loop()
        self._closes_at[task] = now() + engine.settings.stream_age_s * random.uniform(YOUNGEST_CLOSE, 1)
        engine.board.add(STREAMS)
        try:
            while now() < self._closes_at[task]:
                idle_at = now() + engine.settings.idle_s
                message = await deadlines.wait(receive(), min(idle_at, self._closes_at[task]))
                if message["type"] != "websocket.receive":
                    return None
                if len(body := message.get("bytes") or (message.get("text") or "").encode()) > MAX_REQUEST_BYTES:
                    return TOO_BIG
                await send({"type": "websocket.send", "text": await self._reply(batcher, Message(body, stream))})
                del message, body  # which an idle stream would go on holding
            return RECONNECT
        except TimeoutError:
            return IDLE if idle_at < self._closes_at[task] else RECONNECT
        finally:
            del self._closes_at[task]
            self._buffers.hold(stream, 0)
            engine.board.add(STREAMS, amount=-1)
            stream.close()

    async def _reply(self, batcher: Batcher, message: Message) -> str:
        engine, arrived, stream = self._engine, self._engine.clock(), message.stream
        self._buffers.hold(stream, len(message.body))
        batcher.submit(message)
        if isinstance(reply := await message.outcome, bytes):
            engine.board.add(REQUESTS, "/stream", 200)
            engine.board.observe(REQUEST_SECONDS, engine.clock() - arrived, "/stream")
        else:
            engine.board.add(REQUESTS, "/stream", status_of(reply))
            if isinstance(reply, Overloaded):
                raise reply
            reply = reply.as_json()
        self._buffers.hold(stream, stream.kept.nbytes + len(reply))
        return reply.decode()
