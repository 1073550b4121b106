import numpy as np
import pytest

from tilehalo.geometry.sphere import distance_deg, resample
from tilehalo.traces import grid
from tilehalo.traces.rows import Rows, Viewing


def traces_of(time_s, angles_deg=None, viewing=None):
    time_s = np.array(time_s, float)
    angles_deg = np.column_stack([time_s * 10, 0 * time_s]) if angles_deg is None else np.array(angles_deg, float)
    viewing = np.zeros(len(time_s), int) if viewing is None else viewing
    viewings = [Viewing("film", str(i)) for i in range(viewing.max() + 1)]
    return grid.to_traces("source", [Rows(viewings, viewing, time_s, angles_deg)])


@pytest.mark.parametrize("rate_hz", [1, 3, 5, 30, 90, 250])
def test_any_rate_gives_the_same_steady_turn(rate_hz):
    (trace,) = traces_of(2 + np.arange(4 * rate_hz + 1) / rate_hz)
    assert (trace.start, trace.angles_deg.dtype) == (10, np.float32)
    np.testing.assert_allclose(trace.angles_deg[:, 0], np.arange(20, 61, 2), atol=1e-4)


@pytest.mark.parametrize("start", [0, -7, 3000, 9_000_000_000])
def test_poses_on_the_grid_come_back_bit_for_bit(start):
    angles = np.random.default_rng(0).uniform((-180, -90), (180, 90), (200, 2)).astype(np.float32)
    angles[:4] = [[180, 0], [-180, 0], [33, 90], [-33, -90]]
    (trace,) = traces_of((start + np.arange(200)) * 0.2, angles)
    assert trace.start == start
    np.testing.assert_array_equal(trace.angles_deg, angles)


@pytest.mark.parametrize(
    ("time_s", "stretches"),
    [
        ([0, 0.2, 1.2], [(0, 7)]),
        ([0, 0.2, 1.4, 1.6], [(0, 2), (7, 2)]),
        ([0, 0.2, 0.4, 0.2, 0.4], [(0, 3), (1, 2)]),
        ([0, 0.2, 0.19, 0.4], [(0, 3)]),
        ([0.02, 0.21, 0.39], [(0, 3)]),
        ([0.1, 0.3, 0.5], [(1, 2)]),
        ([0.1, 5, 5.2], [(25, 2)]),
        ([0, 0.2, 1e12], [(0, 2), (5 * 10**12, 1)]),
    ],
)
def test_cuts_and_ends(time_s, stretches):
    assert [(trace.start, len(trace.angles_deg)) for trace in traces_of(time_s)] == stretches


def test_paths_take_the_short_way_and_yaw_wraps():
    (seam,) = traces_of([0, 0.4], [[530, 0], [-160, 0]])
    np.testing.assert_allclose(seam.angles_deg[:, 0], [170, -175, -160], atol=1e-4)
    (pole,) = traces_of([0, 0.4], [[0, 80], [180, 80]])
    assert pole.angles_deg[1, 1] == pytest.approx(90)


def test_of_equal_times_the_last_counts():
    (trace,) = traces_of([0, 0, 0.4, 0.4], [[99, 0], [0, 0], [99, 0], [20, 0]])
    np.testing.assert_allclose(trace.angles_deg[:, 0], [0, 10, 20], atol=1e-4)


@pytest.mark.parametrize("block_rows", [7, 10_000])
def test_interleaved_viewers_match_one_stretch_at_a_time(monkeypatch, block_rows):
    monkeypatch.setattr(grid, "BLOCK_ROWS", block_rows)
    rng = np.random.default_rng(1)
    viewing, time_s = rng.integers(0, 5, 1500), np.empty(1500)
    angles = rng.uniform((-60, -60), (60, 60), (1500, 2))
    expected = []
    for viewer in range(5):
        mine = np.flatnonzero(viewing == viewer)
        gaps = rng.choice([0.03, 0.3, 2, -1], len(mine), p=[0.5, 0.3, 0.1, 0.1]) * rng.uniform(0.9, 1.1, len(mine))
        time_s[mine] = np.cumsum(gaps)
        for part in np.split(mine, np.flatnonzero((gaps[1:] < 0) | (gaps[1:] > 1)) + 1):
            steps = [k for k in range(-200, 1000) if time_s[part[0]] - 0.05 <= k / 5 <= time_s[part[-1]] + 0.05]
            if steps:
                expected.append((str(viewer), steps[0], resample(time_s[part], angles[part], np.array(steps) / 5)))
    traces = traces_of(time_s, angles, viewing)
    assert [(trace.viewer, trace.start) for trace in traces] == [(viewer, start) for viewer, start, _ in expected]
    for trace, (*_, path) in zip(traces, expected, strict=True):
        assert distance_deg(trace.angles_deg, path).max() < 0.5  # a pose within 0.1 ms of the grid is copied


def test_jitter_gives_the_trace_of_a_steady_clock():
    time_s = np.arange(181) / 60
    angles_deg = np.column_stack([25 * time_s, 0 * time_s])
    time_s[7::20] -= 0.025
    (trace,) = traces_of(time_s, angles_deg)
    np.testing.assert_allclose(trace.angles_deg[:, 0], np.arange(0, 76, 5), atol=1e-4)


def test_a_turn_in_a_pause_cuts_the_trace_and_a_still_pause_does_not():
    time_s = [0, 0.2, 0.2, 0.2, 0.2, 0.4, 0.6, 0.6, 0.6, 0.6, 0.8]
    yaw_deg = [0, 1, 1, 2, 2, 3, 4, 9, 50, 90, 91]
    traces = traces_of(time_s, np.outer(yaw_deg, [1, 0]))
    assert [(trace.start, trace.angles_deg[:, 0].tolist()) for trace in traces] == [(0, [0, 2, 3, 4]), (3, [90, 91])]


@pytest.mark.parametrize("seed", range(10))
def test_parts_give_the_traces_of_their_whole(seed):
    rng = np.random.default_rng(seed)
    viewing, time_s = rng.integers(0, 4, 900), np.empty(900)
    for viewer in range(4):
        gaps = rng.choice([0.02, 0.2, 0.9, 3, -2], (viewing == viewer).sum(), p=[0.5, 0.3, 0.1, 0.05, 0.05])
        time_s[viewing == viewer] = np.cumsum(gaps * rng.uniform(0.9, 1.1, len(gaps)))
    rows = Rows([Viewing("film", str(i)) for i in range(4)], viewing, time_s, rng.uniform(-60, 60, (900, 2)))
    parts = [rows.take(index) for index in np.split(np.arange(900), np.sort(rng.integers(0, 900, 60)))]
    whole, joined = (sorted(grid.to_traces("", each), key=lambda trace: trace.viewer) for each in ([rows], parts))
    assert [(trace.viewer, trace.start) for trace in joined] == [(trace.viewer, trace.start) for trace in whole]
    for ours, right in zip(joined, whole, strict=True):
        np.testing.assert_allclose(ours.angles_deg, right.angles_deg, atol=1e-3)
