"""POST /trace: the playground's way to have a file read by the one trace reader."""

import asyncio

from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from tilehalo.errors import TraceError
from tilehalo.traces.upload import read_upload

MAX_BYTES = 16 << 20
MAX_SENDING_S = 60


class Uploads:
    """Takes one file at a time, which bounds the memory and the processor time that files can use."""

    def __init__(self) -> None:
        self._busy = asyncio.Lock()

    async def answer(self, request: Request) -> Response:
        if self._busy.locked():
            raise HTTPException(503, "the server is reading another file; try again", {"retry-after": "1"})
        async with self._busy:
            try:
                data = await asyncio.wait_for(_receive(request), MAX_SENDING_S)
                return Response(await asyncio.to_thread(read_upload, data), media_type="application/json")
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, "it took too long to arrive") from None
            except TraceError as error:
                raise HTTPException(422, str(error)) from None


async def _receive(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"it is over {MAX_BYTES >> 20} MiB; save one viewer's rows on their own")
    return bytes(body)
