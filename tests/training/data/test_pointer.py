import numpy as np
import pytest

from tilehalo.geometry.sphere import distance_deg, wrap_deg
from tilehalo_training.data.pointer import DEVICES, SNAPS_DEG, pointer_traces


def moves(traces):
    return np.concatenate([wrap_deg(np.diff(trace.angles_deg, axis=0)) for trace in traces])


@pytest.mark.parametrize("device", DEVICES)
def test_a_pointer_follows_the_head_that_it_is_made_from(viewers, device):
    made = pointer_traces(viewers, devices=[device])
    assert [(t.video, t.viewer, t.start) for t in made] == [(t.video, t.viewer, t.start) for t in viewers]
    ours, head = (np.array([trace.angles_deg for trace in traces]) for traces in (made, viewers))
    assert (abs(ours) <= [180, 90]).all()
    assert distance_deg(ours, head).mean() < distance_deg(head[:, :1], head).mean()


@pytest.mark.parametrize("device", ["drags", "keys"])
def test_between_strokes_the_view_is_exactly_still(viewers, device):
    assert 0.4 < (moves(pointer_traces(viewers, devices=[device])) == 0).all(1).mean() < 0.95


def test_a_snap_takes_one_step(viewers):
    still = [type(t)(t.source, t.video, t.viewer, None, 0, 0 * t.angles_deg) for t in viewers]
    assert set(abs(moves(pointer_traces(still, devices=["snaps"]))[:, 0]).tolist()) == {0, *SNAPS_DEG}
