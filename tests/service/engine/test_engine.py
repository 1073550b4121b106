import os
import shutil

import pytest

from tests.service.api.wire import PLAIN
from tests.service.engine.rig import CLOCK, Rig, simulated, turns
from tilehalo.engine.board import Board
from tilehalo.errors import TilehaloError
from tilehalo.store.audience_files import block_path
from tilehalo.store.audience_folder import add_traces


@pytest.fixture
def folder(viewers, tmp_path):
    add_traces(tmp_path / "audience", [trace for trace in viewers if trace.video == viewers[0].video])
    return tmp_path / "audience"


def watching(video):
    return PLAIN | {"video": {"id": video, "time_s": 10}}


def lookups(rig):
    return [rig.total("audience_lookups_total", outcome=outcome) for outcome in ("hit", "miss", "late")]


@simulated
async def test_a_stuck_audience_is_left_out_at_a_deadline_and_holds_up_no_other(folder, viewers):
    rig, stuck = Rig(audience=folder), block_path(folder, ("stuck", 0))
    stuck.parent.mkdir(exist_ok=True)
    os.mkfifo(stuck)
    waiting = [rig.submit(watching("stuck")) for _ in range(40)]
    await turns()
    assert (await rig.ask(watching(viewers[0].video)))["audience"] > 0
    assert (await rig.ask(watching("unknown")))["audience"] == (await rig.ask(PLAIN))["audience"] == 0
    assert not any(outcome.done() for outcome in waiting)
    CLOCK.now += 0.6
    assert all([b'"audience":0' in await outcome for outcome in waiting])
    assert lookups(rig) == [1, 1, 40]
    stuck.write_bytes(b"")
    await rig.ask(watching("stuck"))


@simulated
async def test_a_folder_that_vanishes_is_reported_once_and_stops_no_replacement(folder, viewers, caplog):
    rig = Rig(audience=folder)
    await rig.ask(watching(viewers[0].video))
    assert rig.engine.poll_audiences()
    shutil.rmtree(folder)
    assert not rig.engine.poll_audiences()
    assert not rig.engine.poll_audiences()
    assert caplog.text.count("the audience folder cannot be read") == 1
    assert (await rig.ask(watching(viewers[0].video)))["audience"] > 0

    with pytest.raises(TilehaloError, match="does not exist"):
        Rig(audience=folder)
    board = Board()
    board.inherited = "1"
    replacement = Rig(board, audience=folder)
    assert (await replacement.ask(watching(viewers[0].video)))["audience"] == 0
    assert not replacement.engine.poll_audiences()


@simulated
async def test_a_damaged_audience_file_is_counted(folder, viewers):
    block_path(folder, (viewers[0].video, 0)).write_bytes(b"damaged")
    rig = Rig(audience=folder)
    assert (await rig.ask(watching(viewers[0].video)))["audience"] == 0
    assert rig.total("audience_errors_total") == 1
