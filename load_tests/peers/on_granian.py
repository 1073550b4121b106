"""Our app for granian, set up as `tilehalo serve` sets it up for uvicorn, so that only the server differs."""

import gc

from tilehalo import process
from tilehalo.api.app import behind_front
from tilehalo.api.front import Front
from tilehalo.engine.board import Board
from tilehalo.engine.engine import Engine
from tilehalo.engine.settings import Settings


def app() -> Front:
    process.configure_heap()
    engine = Engine(Settings.read(), Board(None))
    front = Front(behind_front(engine), engine)
    gc.freeze()
    return front
