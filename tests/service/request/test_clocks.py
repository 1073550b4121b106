import numpy as np
import pytest

from tilehalo.request.clocks import latest, steps_back, turned_in_pause


def starts(count, *rows):
    return np.isin(np.arange(count), [0, *rows])


def test_the_latest_time_starts_afresh_with_each_viewing():
    assert latest(np.array([5, 4, 6, -2, -3, 1.0]), starts(6, 3)).tolist() == [5, 5, 6, -2, -2, 1]


@pytest.mark.parametrize(
    ("times_s", "rows"),
    [
        ([1.9, 2.1, 2.0, 2.2], []),
        ([0, 0.2, 0.4, 0.2, 0.19, 0.4], [3]),
        ([5, 4.96, 4.92, 4.88, 4.84, 4.9], [3, 4]),
    ],
)
def test_only_a_fall_of_over_half_a_step_is_a_step_back(times_s, rows):
    assert np.flatnonzero(steps_back(np.array(times_s), starts(len(times_s)))).tolist() == rows


@pytest.mark.parametrize(
    ("repeats", "turn_deg", "rows"),
    [
        ([1, 1, 5, 1], 4, [5, 6]),
        ([1, 1, 5, 1], 0.5, []),  # the head stayed
        ([1, 2, 1], 90, []),  # a row logged twice
        ([7, 8, 7, 9], 4, []),  # a coarse clock
        ([4, 4, 10, 4], 4, [16, 17]),  # a coarse clock that stands
        ([9, 1, 1], 20, []),  # before playing began
    ],
)
def test_a_pause_is_a_clock_that_stands_while_the_head_turns(repeats, turn_deg, rows):
    times_s = np.repeat(np.arange(len(repeats)) / 5, repeats)
    angles_deg = np.outer(np.arange(len(times_s)), [turn_deg, 0.0])
    assert np.flatnonzero(turned_in_pause(times_s, angles_deg, starts(len(times_s)))).tolist() == rows
