import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.geometry.sphere import to_direction
from tilehalo.request.memory import LAGS, SPANS_S, blank, remember, to_ticks
from tilehalo.request.ragged import within


def plain_memory(angles_deg):
    """The oracle: an unbroken viewing, a tick at a time."""
    directions, sums = to_direction(angles_deg), blank(1)[0].astype(float)
    for i, (x, y, z) in enumerate(directions):
        powers = complex(x, y) ** np.arange(1, 5)
        measured = np.array([i >= lag for lag in LAGS])
        distance = np.array([np.linalg.norm(directions[i] - directions[max(i - lag, 0)]) for lag in LAGS]) * measured
        posture = np.array([z, z * z, np.cross(directions[i - 1], directions[i])[2]]) * (i > 0)
        terms = np.r_[1, powers.real, powers.imag, measured, distance, np.sqrt(distance), posture]
        sums[:-1] = sums[:-1] * np.exp(-0.2 / np.array(SPANS_S))[:, None] + terms
        if i == 0:
            sums[-1] = terms
    return sums


@given(st.lists(st.integers(1, 100), min_size=1, max_size=4))
def test_a_batch_remembers_as_each_viewing_would_a_tick_at_a_time(sizes):
    counts = np.array(sizes)
    angles_deg = np.random.default_rng(sizes).uniform([-180, -90], [180, 90], (counts.sum(), 2))
    memory = remember(blank(len(counts)), to_ticks(angles_deg, within(counts)), counts.cumsum(), counts)
    for own, viewing in zip(memory, np.split(angles_deg, counts.cumsum()[:-1]), strict=True):
        assert own == pytest.approx(plain_memory(viewing), abs=1e-3)


def test_no_new_tick_changes_nothing():
    ticks, ends = to_ticks(np.full((9, 2), 30.0), np.arange(9)), np.array([9])
    memory = remember(blank(1), ticks, ends, ends)
    assert np.array_equal(remember(memory, ticks, ends, np.array([0])), memory)
