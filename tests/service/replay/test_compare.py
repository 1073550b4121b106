"""The whole replay, against a real server."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.server import serve
from tilehalo.client import Client
from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import wrap_deg
from tilehalo.replay.compare import AUDIENCE, CIRCLE, LINE, RING, TILEHALO, WHOLE, Budget, compare
from tilehalo.replay.player import Player
from tilehalo.replay.report import lines
from tilehalo.store.audiences import add_traces
from tilehalo.traces import Trace, write_traces

PLAYER = Player(12, 6, (100, 90), segment_s=1, buffer_s=2, delay_s=0.2, low_mbps=5, high_mbps=40)
TIMES_S = np.arange(200) / 5


def viewers(split, yaw_deg, video="video", count=4):
    """Viewers who follow `yaw_deg` over time, each a little off."""
    rng = np.random.default_rng(list(f"{split} {video}".encode()))
    path = np.stack([yaw_deg, np.zeros_like(yaw_deg)], axis=-1)
    paths = [wrap_deg(path + rng.normal(0, 4, 2)).astype(np.float32) for _ in range(count)]
    return [Trace("set", video, f"{split} {i}", split, 0, angles) for i, angles in enumerate(paths)]


SPINNING = 30 * TIMES_S
# Long rests and sudden turns, which only those who saw the video before can foretell.
SCENES = np.convolve(np.pad(TIMES_S // 6 * 110, 3, "edge"), np.hanning(7) / 3, "valid")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    audience = tmp_path_factory.mktemp("audience")
    add_traces(audience, viewers("earlier", SCENES, "known", count=20))
    with serve("--audience", str(audience)) as running:
        yield running


@pytest.fixture(scope="module")
def run(server):
    with Client(server.url, timeout_s=60) as client:
        yield lambda traces, split=None, **budget: compare(client, traces, PLAYER, Budget(**budget), split, most=80)


def test_all_are_compared_where_the_ring_leaves_five_percent(run):
    result = run(viewers("train", SCENES) + viewers("test", SCENES, "known"))
    outcomes = result.outcomes
    assert (result.split, result.segments, result.with_audience, result.fell_back) == ("test", 80, 80, 0)
    assert (outcomes[RING].low, outcomes[RING].mbps) == pytest.approx((0.05, result.budget_mbps))
    assert outcomes[WHOLE].low == pytest.approx((40 - result.budget_mbps) / 35)
    assert outcomes[RING].low < outcomes[CIRCLE].low
    assert outcomes[AUDIENCE].low < outcomes[TILEHALO].low < outcomes[WHOLE].low
    assert result.gains(AUDIENCE) == pytest.approx(
        (1 - outcomes[AUDIENCE].low / 0.05, 1 - outcomes[AUDIENCE].mbps / result.budget_mbps)
    )


def test_settings_come_from_the_train_split_alone(run):
    steady = run(viewers("train", SPINNING) + viewers("test", SPINNING))
    assert "lead 2.5 s" in steady.outcomes[LINE].setting
    assert steady.outcomes[LINE].low < steady.outcomes[RING].low / 5
    assert AUDIENCE not in steady.outcomes
    assert "lead 2.5 s" in run(viewers("train", SPINNING) + viewers("test", SCENES)).outcomes[LINE].setting


def test_a_budget_for_each_segment_is_whole_tiles_of_each(run):
    result = run(viewers(None, SCENES), mbps=22.5, each_segment=True)
    assert (result.budget_mbps, result.split, result.tuned_on_train) == (22.5, None, False)
    for name in RING, TILEHALO:
        assert result.outcomes[name].curve.fetched * 72 == pytest.approx(np.arange(73))


def test_a_fallback_is_counted_and_reported(server):
    with Client(f"{server.url}/nowhere", timeout_s=60) as lost:
        result = compare(lost, viewers(None, SCENES), PLAYER, Budget(), None, most=10)
    assert result.fell_back == 30
    assert "failed to answer 30 requests" in "\n".join(lines([result]))


def test_names_what_is_missing(run):
    with pytest.raises(TraceError, match="no split named 'test'"):
        run(viewers("train", SCENES), split="test")
    with pytest.raises(TraceError, match="shorter than the buffer"):
        run(viewers(None, SCENES[:12]))


def replay(*arguments):
    command = [sys.executable, "-m", "tilehalo", "replay", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_command_reports_and_plots_each_file(server, tmp_path):
    files = [tmp_path / "a $x^$.csv", tmp_path / "b.parquet"]
    for file in files:
        write_traces(file, [replace(trace, split=None) for trace in viewers("own", SCENES, "known", count=1)])
    done = replay(server.url, *files, "--buffer-s", 4, "--budget-mbps", 20, "--plot", tmp_path / "plot.png")
    assert done.returncode == 0, done.stderr
    assert "a $x^$: 34 segments of all its traces, tuned on the same traces, at 20.0 Mbit/s" in done.stdout
    assert done.stdout.count(f"| {AUDIENCE} ") == 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("/nowhere", [], "answered 404"),
        ("", ["--budget-mbps", 50], "between"),
        ("", ["--plot", "a.gif"], ".png or .svg"),
    ],
)
def test_the_command_fails_plainly_before_any_work(server, path, options, cause):
    done = replay(server.url + path, "unread.csv", *options)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
