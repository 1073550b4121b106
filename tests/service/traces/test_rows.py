import numpy as np
import pytest

from tilehalo.errors import TraceError
from tilehalo.traces.rows import Rows, Viewing, check_span, in_time_order

STEADY = np.arange(60) / 5


def rows_of(*clocks, videos="aa"):
    time_s = np.concatenate(clocks).astype(float)
    viewing = np.repeat(np.arange(len(clocks)), [len(clock) for clock in clocks])
    viewings = [Viewing(video, str(i)) for i, video in enumerate(videos)]
    return Rows(viewings, viewing, time_s, np.column_stack([np.arange(len(time_s)), 0 * time_s]))


@pytest.mark.parametrize("order", [np.random.default_rng(0).permutation(120), np.arange(120)[::-1]])
def test_shuffled_and_newest_first_rows_are_sorted(order):
    rows = rows_of(STEADY, STEADY)
    np.testing.assert_array_equal(in_time_order(rows.take(order), str).angles_deg, rows.angles_deg)


def test_one_reversed_viewing_is_sorted_and_a_second_watch_is_left_alone():
    twice = np.tile(np.arange(200) / 5, 2)
    np.testing.assert_array_equal(in_time_order(rows_of(twice, STEADY[::-1]), str).time_s, [*twice, *STEADY])


def test_two_watches_shuffled_together_are_refused():
    with pytest.raises(TraceError, match="not in time order, and this viewer has two poses at 0 s"):
        in_time_order(rows_of(np.random.default_rng(0).permutation(np.tile(STEADY, 2))), str)


@pytest.mark.parametrize(
    ("clocks", "row"), [([[0, 200, 400]], 1), ([np.arange(50) * 4], 1), ([np.arange(500) / 5, STEADY * 1000], 501)]
)
def test_milliseconds_are_refused(clocks, row):
    with pytest.raises(TraceError, match=f"^{row}: .*not milliseconds"):
        in_time_order(rows_of(*clocks), str)


def test_pauses_and_sparse_viewers_are_not_taken_for_milliseconds():
    rows = rows_of([*STEADY, 100, 100.2, 300], [0, 50, 100])
    np.testing.assert_array_equal(in_time_order(rows, str).time_s, rows.time_s)


def test_the_span_is_limited_for_each_video():
    check_span(rows_of(STEADY, STEADY + 1.8e9, videos="ab"), str)
    with pytest.raises(TraceError, match=r"^60: time_s is 1\.8e\+09, over 24 hours"):
        check_span(rows_of(STEADY, STEADY + 1.8e9), str)
