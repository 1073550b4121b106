"""The whole replay, against a real server."""

from dataclasses import replace

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from tests.recordings import write_rows
from tests.server import serve
from tilehalo.client import Client
from tilehalo.errors import TilehaloError, TraceError
from tilehalo.geometry.sphere import wrap_deg
from tilehalo.replay.command import replay
from tilehalo.replay.compare import AUDIENCE, NO_MODEL, ORACLE, TILEHALO, WHOLE, WIDTHS, compare
from tilehalo.replay.networks import made_up_networks
from tilehalo.replay.player import Playback, Player
from tilehalo.replay.sizes import Sizes
from tilehalo.replay.strategies import Server
from tilehalo.replay.viewings import Setup
from tilehalo.request.schema import Tiles
from tilehalo.store.audience_folder import add_traces
from tilehalo.traces import Trace, read_traces, write_traces

TILES = Tiles(columns=12, rows=6)
SETUP = Setup(Player(TILES, buffer_s=2, delay_s=0.2), Sizes.made_up(TILES, 5, 40), made_up_networks(18))
TIMES_S = np.arange(151) / 5
# Long rests and sudden turns, which only those who saw the video before can foretell.
SCENES = np.convolve(np.pad(TIMES_S // 6 * 110, 3, "edge"), np.hanning(7) / 3, "valid")


def viewers(split, yaw_deg, video="video", count=2):
    """Viewers who follow `yaw_deg` over time, each a little off."""
    rng = np.random.default_rng(list(f"{split} {video}".encode()))
    path = np.stack([yaw_deg, np.zeros_like(yaw_deg)], axis=-1)
    paths = [wrap_deg(path + rng.normal(0, 4, 2)).astype(np.float32) for _ in range(count)]
    return [Trace("set", video, f"{split} {i}", split, 0, angles) for i, angles in enumerate(paths)]


@pytest.fixture(scope="module")
def lone_viewers(tmp_path_factory):
    """Files in which each video has one viewer: with splits, without, and as a recording in two stretches."""
    folder = tmp_path_factory.mktemp("lone")
    files = [folder / "splits.parquet", folder / "plain.csv", folder / "recording.parquet"]
    write_traces(files[0], viewers("test", SCENES[:41], "split", count=1))
    write_traces(files[1], [replace(trace, viewer="=Zoë ") for trace in viewers(None, SCENES[:41], "plain", count=1)])
    times_s = np.tile(TIMES_S[:41], 2)
    write_rows(files[2], ["recorded"] * 82, ["5f3a"] * 82, times_s, 9 * times_s, 0 * times_s, [1] * 41 + [2] * 41)
    return files


@pytest.fixture(scope="module")
def server(tmp_path_factory, lone_viewers):
    audience = tmp_path_factory.mktemp("audience")
    add_traces(audience, viewers("earlier", SCENES, "known", count=20) + read_traces(lone_viewers))
    with serve("--audience", str(audience)) as running:
        yield running


@pytest.fixture(scope="module")
def run(server):
    with Client(server.url, timeout_s=60) as client:
        yield lambda traces, split=None: compare(client, traces, SETUP, split, most=60)


def test_more_knowledge_gives_more_quality_for_the_same_bytes(run):
    result = run(viewers("train", SCENES, count=1) + viewers("test", SCENES, "known"))
    assert (result.split, result.viewings, result.segments, result.with_audience) == ("test", 2, 60, 60)
    assert result.way(WHOLE) < result.way(NO_MODEL) == 0 < result.way(AUDIENCE) < result.way(ORACLE) == 1
    assert result.way(WHOLE) < result.way(TILEHALO) < result.way(AUDIENCE)
    assert result.mbps(WHOLE) > result.mbps(NO_MODEL) > result.mbps(AUDIENCE) > result.mbps(ORACLE)


def test_the_spread_is_tuned_on_the_train_split_alone(run):
    still, spinning = 0 * TIMES_S[:61], 60 * TIMES_S[:61]
    assert run(viewers("train", still) + viewers("test", spinning)).width == min(WIDTHS)
    assert run(viewers("train", spinning) + viewers("test", still)).width == max(WIDTHS)


def test_nobody_is_in_their_own_audience(run, lone_viewers):
    for file in lone_viewers:
        traces = read_traces([file])
        result = run(traces)
        assert (result.with_audience, AUDIENCE in result.outcomes) == (0, False), file
        assert run([replace(trace, viewer="another") for trace in traces]).with_audience > 0, file


def test_the_server_gets_the_viewing_so_far_and_no_more():
    class Spy:
        def predict_many(self, requests):
            self.requests = list(requests)
            return [{"audience": 0, "tiles": [{"share": [1]}]}]

    trace = replace(viewers(None, SCENES)[0], start=100)
    playback, spy = Playback(SETUP.viewings([trace], 30)[0], SETUP.player), Spy()
    for _ in range(20):
        playback.fetch(1000)
    Server(spy, TILES, name_video=True)([playback])
    (request,) = spy.requests
    assert request["history"] == pytest.approx(trace.angles_deg[:90], abs=0.006)
    assert (request["video"]["time_s"], request["tiles"]["start_s"]) == pytest.approx((37.8, 2.2))


def test_names_what_is_missing(run):
    with pytest.raises(TraceError, match="no split named 'test'"):
        run(viewers("train", SCENES), split="test")
    with pytest.raises(TraceError, match="shorter than one segment"):
        run(viewers(None, SCENES[:5]))


def command(*arguments):
    app = typer.Typer()
    app.command()(replay)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).stdout


def test_the_command_reports_and_plots_each_file(server, tmp_path):
    files = [tmp_path / "a $x^$.csv", tmp_path / "b.parquet"]
    for file in files:
        write_traces(file, viewers(None, SCENES[:51], "known", count=1))
    options = "--buffer-s 4 --budget-mbps 20 --each-segment --grid 6 3 --low-mbps 4 --high-mbps 32"
    report = command(server.url, *files, *options.split(), "--plot", tmp_path / "plot.png")
    assert "6x3 tiles, whose whole sphere takes 4.0, 8.0, 16.0, 32.0 Mbit/s" in report
    assert "with a mean of 20.0 Mbit/s" in report
    assert "a $x^$: 10 segments in 1 viewings of all its traces" in report
    assert report.count(f"| {AUDIENCE} ") == 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_an_operators_own_sizes_and_logs_are_taken_as_they_are(server, tmp_path):
    sizes, logs, traces = tmp_path / "sizes.csv", tmp_path / "logs.csv", tmp_path / "traces.csv"
    rows = [f"2,1,0,{tile},{quality},{125_000 * 4**quality}" for tile in (0, 1) for quality in (0, 1)]
    sizes.write_text("\n".join(["columns,rows,segment,tile,quality,bytes", *rows]))
    logs.write_text("time_s,mbps\n0,1\n")
    write_traces(traces, viewers(None, SCENES[:51], count=1))
    report = command(server.url, traces, "--sizes", sizes, "--networks", logs)
    assert "outside the qualities' range" in report
    (row,) = (line for line in report.splitlines() if line.startswith(f"| {TILEHALO} "))
    # Each of nine segments of 2 Mbit comes a second late.
    assert [cell.strip() for cell in row.split("|")[2:7]] == [f"{np.log(2):.3f}", "", "54.00", "47.37%", "2.00"]


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("/nowhere", "", "answered 404"),
        ("", "--budget-mbps 0", "above 0"),
        ("", "--plot a.gif", ".png or .svg"),
        ("", "--sizes a.csv --grid 2 2", "leave out --grid"),
        ("", "--networks a.csv", "a.csv: no such file"),
    ],
)
def test_the_command_fails_plainly_before_any_work(server, path, options, cause):
    with pytest.raises(TilehaloError, match=cause):
        command(server.url + path, "unread.csv", *options.split())
