"""The generator's connections. Each has at most one message in flight, and costs a few microseconds a reply."""

import asyncio
from typing import Protocol, cast

import httptools
from websockets.client import ClientProtocol
from websockets.frames import CloseCode, Frame, Opcode
from websockets.uri import parse_uri

from load_tests import LOOPBACK

REFUSED_MESSAGE = 422


class Listener(Protocol):
    def opened(self, link: "Link") -> None: ...
    def replied(self, link: "Link", status: int, body: bytes) -> None: ...
    def lost(self, link: "Link") -> None: ...


class Link(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, listener: Listener, position: int) -> None:
        self.listener = listener
        self.position = position
        """The index of the message in flight, or else of the next."""
        self.due: float | None = None
        """When the message in flight was scheduled."""
        self.reusable = True
        self.close_code: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.greet()

    def greet(self) -> None:
        self.listener.opened(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.reusable = False
        self.listener.lost(self)


class HttpLink(Link):
    def __init__(self, listener: Listener, position: int) -> None:
        super().__init__(listener, position)
        self.chunks: list[bytes] = []
        self.on_body = self.chunks.append
        self.parser = httptools.HttpResponseParser(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_message_complete(self) -> None:
        body = b"".join(self.chunks)
        self.chunks.clear()
        if not self.parser.should_keep_alive():
            self.reusable = False
            self.transport.close()
        self.listener.replied(self, self.parser.get_status_code(), body)


class StreamLink(Link):
    def greet(self) -> None:
        self.websocket = ClientProtocol(parse_uri(f"ws://{LOOPBACK}/stream"), max_size=None)
        self.websocket.send_request(self.websocket.connect())
        self.close_code = CloseCode.ABNORMAL_CLOSURE
        self.flush()

    def data_received(self, data: bytes) -> None:
        self.websocket.receive_data(data)
        for event in self.websocket.events_received():
            if not isinstance(event, Frame):
                if self.websocket.handshake_exc:
                    self.transport.close()
                else:
                    self.listener.opened(self)
            elif event.opcode is Opcode.TEXT:
                body = bytes(event.data)
                self.listener.replied(self, REFUSED_MESSAGE if body.startswith(b'{"detail"') else 200, body)
            else:
                self.flush()  # a pong, or the echo of a close
                if closing := self.websocket.close_rcvd:
                    self.close_code, self.reusable = closing.code, False
                    self.transport.close()

    def flush(self) -> None:
        self.transport.write(b"".join(self.websocket.data_to_send()))
