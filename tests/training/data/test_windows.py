import numpy as np
import pytest

from tilehalo.geometry.sphere import distance_deg, to_angles
from tilehalo.inference.looks import NOW, watching
from tilehalo.traces import Trace
from tilehalo_training.data import windows as module
from tilehalo_training.data.windows import Windows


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


def test_sources_are_drawn_alike():
    windows = Windows([trace(1025, source="long"), trace(125, source="short")])
    assert windows.source(windows.balanced(np.random.default_rng(0), 4000)).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("most", "size"), [(1, 1), (5, 5), (64, 9)])
def test_a_viewer_is_never_in_their_own_audience(most, size):
    traces = [trace(40, 20 * i, str(i), step=0) for i in range(10)]
    windows, rng = Windows(traces, traces), np.random.default_rng(0)
    moments = np.arange(len(windows))
    looks = windows.looks(moments, rng, most)
    apart = distance_deg(to_angles(looks[:, :, NOW].swapaxes(1, 2) / 1.0), windows.cut(moments).history_deg[:, -1:])
    assert (watching(looks).sum(1) == size).all()
    assert apart[watching(looks)].min() > 19


def test_mirroring_takes_the_audience_along(monkeypatch):
    monkeypatch.setattr(module, "STRANGERS", 0)
    traces = [trace(60, 10, viewer) for viewer in "ab"]
    batch = Windows(traces, traces).draw(np.random.default_rng(0), 200, 200)
    now = batch.history_deg[:, -1, 0]
    assert to_angles(batch.looks[:, :, NOW].sum(-1) / 1.0)[:, 0] == pytest.approx(now, abs=0.5)
    assert batch.future_deg[:, 0, 0] == pytest.approx(now + np.sign(now))
    assert 50 < (now < 0).sum() < 150
