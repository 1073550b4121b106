"""The routes that take a body: /predict, /predict/batch, and /trace, which reads a file for the playground."""

import asyncio

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from tilehalo.api.buffers import FREE_BYTES, Buffers
from tilehalo.api.refusals import GONE, Refusal
from tilehalo.engine.bulk import Call
from tilehalo.engine.engine import Engine, OnLoop
from tilehalo.engine.jobs import Job
from tilehalo.engine.metrics import REQUEST_SECONDS, REQUESTS
from tilehalo.errors import Overloaded
from tilehalo.request.messages import MAX_REQUEST_BYTES
from tilehalo.traces.upload import read_upload

MAX_BODY_BYTES = {"/predict": MAX_REQUEST_BYTES, "/predict/batch": 16 << 20, "/trace": 16 << 20}
SLOWEST_BYTES_PER_S = 100_000
LONG_WAIT_S = 0.1
"""Asking whether a client is still there costs as much as a prediction, and few leave sooner than this."""


class Posts:
    def __init__(self, engine: Engine, buffers: Buffers) -> None:
        self._engine, self._buffers, self._reading_trace = engine, buffers, asyncio.Lock()

    async def answer(self, route: str, declared: int, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the reply and count it, or raise why there is none. `declared` is the Content-Length."""
        engine, on_loop = self._engine, self._engine.on_loop()
        batcher = on_loop.live if route == "/predict" else on_loop.bulk
        if not batcher.has_room():  # before the body is read or cut, to shed cheaply
            raise Overloaded("queue")
        try:
            body = await self._read(receive, declared, MAX_BODY_BYTES[route], on_loop)
            arrived, status = engine.clock(), 200
            if route == "/predict":
                batcher.submit(job := Job(body))
                reply = await job.outcome
            elif route == "/trace":
                reply = await self._read_trace(body)
            else:
                reply = await (call := Call()).answer(body, batcher)
                status = 500 if call.failed else 200
            if not isinstance(reply, bytes):
                raise reply
            if (seconds := engine.clock() - arrived) > LONG_WAIT_S and await Request(scope, receive).is_disconnected():
                raise Refusal(GONE, "the client hung up")
            self._buffers.hold(receive, len(body) + len(reply))
            engine.board.add(REQUESTS, route, status)
            if route != "/trace":  # nor are refusals timed, which would flatter the latency when it is at its worst
                engine.board.observe(REQUEST_SECONDS, seconds, route)
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            # In parts: each waits for the client to read, and a connection keeps a buffer as large as its largest.
            for start in range(0, len(reply), FREE_BYTES):
                end = start + FREE_BYTES
                await send({"type": "http.response.body", "body": reply[start:end], "more_body": end < len(reply)})
        finally:
            self._buffers.hold(receive, 0)

    async def _read_trace(self, file: bytes) -> bytes:
        """One at a time, which bounds the memory and the processor time that files can use."""
        if self._reading_trace.locked():
            raise Refusal(503, "the server is reading another file; try again")
        async with self._reading_trace:
            return await asyncio.to_thread(read_upload, file)

    async def _read(self, receive: Receive, declared: int, limit: int, on_loop: OnLoop) -> bytes:
        due = on_loop.deadlines.loop.time() + self._engine.settings.slow_s + (declared or limit) / SLOWEST_BYTES_PER_S
        parts, size, more = [], 0, declared <= limit
        try:
            while more and size <= limit:
                if (message := await on_loop.deadlines.wait(receive(), due))["type"] != "http.request":
                    raise Refusal(GONE, "the client hung up")
                parts.append(part := message.get("body", b""))
                size, more = size + len(part), message.get("more_body", False)
                self._buffers.hold(receive, size)
        except TimeoutError:
            raise Refusal(408, "the request took too long to arrive") from None
        if declared > limit or size > limit:
            raise Refusal(413, f"the body is over the limit of {limit >> 20} MiB")
        return b"".join(parts)
