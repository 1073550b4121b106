import numpy as np
import pytest

from tilehalo.geometry.sphere import distance_deg, to_angles
from tilehalo.inference.looks import NOW, informing
from tilehalo.request.history import read_histories
from tilehalo.request.memory import HARMONICS
from tilehalo.request.schema import PredictRequest
from tilehalo.traces import Trace
from tilehalo_training.data import variety
from tilehalo_training.data.windows import BALANCE, WHOLE, Windows


def trace(samples, first_yaw=0, viewer="u", source="s", step=1):
    yaw = first_yaw + step * np.arange(samples, dtype=np.float32)
    return Trace(source, "video", viewer, None, 0, np.stack([yaw, 0 * yaw], -1))


def test_windows_stay_inside_their_traces():
    windows = Windows([trace(28), trace(9), trace(26, 100)])
    batch = windows.cut(np.arange(len(windows)))
    assert batch.length.tolist() == [1, 2, 3, 1]
    assert batch.history_deg[2, -4:, 0].tolist() == [0, 0, 1, 2]
    assert batch.future_deg[:, [0, -1], 0].tolist() == [[1, 25], [2, 26], [3, 27], [101, 125]]


def test_a_20_s_trace_has_the_thesiss_45_windows():
    assert len(Windows([trace(100)], first=30)) == 45


def test_a_long_source_weighs_little_more_and_a_fixed_share_is_kept():
    traces = [trace(1025, source="a"), trace(125, source="b"), trace(2000, source="c")]
    windows = Windows(traces, shares={"c": 0.2})
    long, short, fixed = np.bincount(windows.source(windows.balanced(np.random.default_rng(0), 8000))) / 8000
    assert long / short == pytest.approx(10**BALANCE, rel=0.1)
    assert fixed == pytest.approx(0.2, abs=0.02)


def test_a_window_is_what_the_server_reads_from_the_same_poses(viewers):
    windows, own = Windows(viewers), viewers[0].angles_deg
    for length, sent in [(WHOLE, own[:124]), (40, own[84:124]), (3, own[121:124])]:
        served, _ = read_histories([PredictRequest(history=sent.tolist())], [None], "yaw_pitch")
        for ours, theirs in zip(windows.cut(np.array([123]), length).past, served, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-5)


def test_not_even_a_wrong_audience_holds_the_viewer():
    alone = [trace(100)]
    assert not Windows(alone, alone).draw(np.random.default_rng(0), 200, 200).looks.any()


@pytest.mark.parametrize(("most", "size"), [(1, 1), (5, 5), (64, 9)])
def test_a_viewer_is_never_in_their_own_audience(most, size):
    traces = [trace(40, 20 * i, str(i), step=0) for i in range(10)]
    windows, rng = Windows(traces, traces), np.random.default_rng(0)
    moments = np.arange(len(windows))
    looks = windows.looks(moments, rng, most)
    apart = distance_deg(to_angles(looks[:, :, NOW].swapaxes(1, 2) / 1.0), windows.cut(moments).history_deg[:, -1:])
    assert (informing(looks).sum(1) == size).all()
    assert apart[informing(looks)].min() > 19


def test_mirroring_takes_the_audience_along(monkeypatch):
    monkeypatch.setattr(variety, "AUDIENCES", dict.fromkeys(variety.AUDIENCES, 0) | {"right": 1})
    traces = [trace(60, 10, viewer) for viewer in "ab"]
    batch = Windows(traces, traces).draw(np.random.default_rng(0), 200, 200)
    now = batch.history_deg[:, -1, 0]
    assert to_angles(batch.looks[:, :, NOW].sum(-1) / 1.0)[:, 0] == pytest.approx(now, abs=0.5)
    assert batch.future_deg[:, 0, 0] == pytest.approx(now + np.sign(now))
    assert (np.sign(batch.memory[:, 0, 1 + HARMONICS]) == np.sign(now)).all()  # and the memory
    assert 50 < (now < 0).sum() < 150
