import numpy as np
import pytest

from tilehalo.client.ring import MARGIN_DEG, ring, tile_centres
from tilehalo.geometry.tiles import in_view

VIEWS = np.r_[
    np.random.default_rng(0).uniform([-180, -90], [180, 90], (60, 2)), [[180, 0], [-180, 0], [7, 90], [7, -90]]
]


def test_tiles_are_numbered_from_the_top_left():
    assert tile_centres(4, 2)[[0, 3, 4]].tolist() == [[-135, 45], [135, 45], [-135, -45]]


@pytest.mark.parametrize(
    ("columns", "rows", "projection"),
    [
        *((*size, "equirect") for size in [(1, 1), (2, 1), (4, 2), (7, 5), (12, 6), (64, 32)]),
        (1, 1, "cubemap"),
        (5, 2, "cubemap"),
        (4, 4, "eac"),
    ],
)
@pytest.mark.parametrize("fov_deg", [(100, 90), (40, 80)])
def test_holds_the_whole_viewport_with_no_margin(columns, rows, projection, fov_deg):
    for view, seen in zip(VIEWS, in_view(VIEWS, columns, rows, fov_deg, projection), strict=True):
        assert set(np.flatnonzero(seen)) <= set(ring(view, columns, rows, fov_deg, 1, projection))


def test_a_narrow_view_by_hand():
    # The middle of row 2's last tile. Its neighbours are about 15° away, one of them across ±180°.
    view = np.array([165.0, 15.0])
    assert ring(view, 12, 6, (10, 10), 0) == [35]
    assert ring(view, 12, 6, (10, 10), 9) == [35, 24, 34, 47]


def test_a_narrow_view_of_a_cube_takes_its_own_face():
    views = [[90, 0], [-90, 0], [0, 90], [0, -90], [0, 0], [180, 0]]
    assert [ring(np.array(view, float), 1, 1, (10, 10), 0, "eac") for view in views] == [[face] for face in range(6)]


def test_the_margin_lies_along_the_horizon():
    rows = np.bincount(np.array(ring(np.array([0.0, 0.0]), 12, 6, (100, 90), MARGIN_DEG)) // 12, minlength=6)
    assert rows.tolist() == [0, 6, 8, 8, 6, 0]


def test_looking_down_takes_the_whole_bottom_row_first():
    assert ring(np.array([33.0, -90.0]), 12, 6, (100, 90), 0)[:12] == list(range(60, 72))
