from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rays import cast, cast_shares
from tilehalo.geometry.projections import Projection
from tilehalo.geometry.tiles import in_view, segments, view_shares

views = given(
    st.floats(-180, 180) | st.sampled_from([-180.0, 179.9]),
    st.floats(-90, 90) | st.sampled_from([-90.0, 90.0, 50.0, 0.0]),
    st.integers(1, 16),
    st.integers(1, 12),
    st.tuples(st.floats(12, 130), st.floats(12, 130)),
    st.sampled_from(get_args(Projection)),
)


@settings(max_examples=80)
@views
def test_in_view_agrees_with_ray_casting(yaw, pitch, columns, rows, fov, projection):
    """A tile that the view only grazes may go either way, so the oracle is run a little smaller and larger."""
    seen = in_view(np.array([yaw, pitch]), columns, rows, fov, projection)
    assert not (cast(yaw, pitch, columns, rows, np.subtract(fov, 2), 100, projection) & ~seen).any()
    assert not (seen & ~cast(yaw, pitch, columns, rows, np.add(fov, 8), 400, projection)).any()


@settings(max_examples=80)
@views
def test_shares_agree_with_ray_casting(yaw, pitch, columns, rows, fov, projection):
    shares = view_shares(np.array([yaw, pitch]), columns, rows, fov, projection)
    assert shares == pytest.approx(cast_shares(yaw, pitch, columns, rows, fov, 300, projection), abs=0.008)


def test_shares_worked_by_hand():
    assert view_shares(np.array([0, 0]), 2, 2, (100, 90)) == pytest.approx([0.25] * 4)
    assert view_shares(np.array([0, 90]), 4, 2, (60, 60)) == pytest.approx([0.25] * 4 + [0] * 4, abs=1e-6)
    # The screen is 4 wide at a distance of 1, and the front face fills the middle 2 of that.
    wide = (2 * np.degrees(np.arctan(2)), 60)
    assert view_shares(np.array([0, 0]), 1, 1, wide, "cubemap") == pytest.approx([0.25, 0.25, 0, 0, 0.5, 0], abs=0.003)


def test_no_poses_have_no_tiles():
    assert (
        view_shares(np.empty((0, 2)), 4, 2, (100, 90)).shape
        == in_view(np.empty((0, 2)), 4, 2, (100, 90)).shape
        == (0, 8)
    )


def tiles_seen(yaw, pitch, columns, rows, fov):
    return np.flatnonzero(in_view(np.array([yaw, pitch]), columns, rows, fov)).tolist()


def test_tiles_are_numbered_from_the_top_left():
    assert tiles_seen(-135, 60, 4, 3, (10, 10)) == [0]
    assert tiles_seen(45, 0, 4, 3, (10, 10)) == [6]


def test_a_view_across_the_seam_touches_both_edges():
    assert tiles_seen(180, 0, 8, 1, (40, 40)) == [0, 7]


def test_looking_straight_down_takes_the_whole_bottom_row():
    assert tiles_seen(33, -90, 12, 6, (10, 10)) == list(range(60, 72))


def test_the_widest_view_stays_in_its_half_of_the_sphere():
    assert tiles_seen(0, 0, 4, 2, (170, 170)) == [1, 2, 5, 6]


def test_segments_worked_by_hand():
    assert segments(2.0, 0.5) == ((0.5, 2.5, 2, 12, False), (2.5, 4.5, 12, 22, False), (4.5, 5.0, 22, 25, True))
    assert [span[2:] for span in segments(0.2, 0.0)] == [(step, step + 1, False) for step in range(25)]
    assert segments(2.0, 0.5, 1) == ((0.5, 2.5, 2, 12, False),)
    assert segments(2.0, 0.5, 99) == segments(2.0, 0.5)


@given(st.floats(0.2, 5), st.floats(0, 5, exclude_max=True))
def test_segments_hold_each_later_step_once(segment_s, start_s):
    spans = segments(segment_s, start_s)
    assert [step for span in spans for step in range(span.first, span.last)] == list(range(spans[0].first, 25))
    assert spans[0].first * 0.2 == pytest.approx(start_s - 0.1, abs=0.1001)
    for span in spans:
        assert span.start_s - 1e-5 < (span.first + 1) * 0.2 <= span.last * 0.2 <= span.end_s + 1e-5
