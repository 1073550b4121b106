import numpy as np
import pytest

from tests.rays import cast
from tilehalo.inference.calibration import Calibrator
from tilehalo.inference.halo import tile_halos
from tilehalo.store.calibration import Calibration


def halo(chances, coverage):
    _, order, count = tile_halos(
        np.float32([chances]), np.array([5]), np.array([coverage]), Calibrator(Calibration.neutral()).tiles
    )
    return order[0, : count[0]].tolist()


def test_halos_worked_by_hand():
    assert halo([0.1, 0.8, 0.5, 0.6], 0.5) == [1]
    assert halo([0.1, 0.8, 0.5, 0.6], 0.9) == [1, 3, 2]
    assert halo([0.1, 0.8, 0.5, 0.6], 0.99) == [1, 3, 2, 0]


def test_a_tile_that_is_all_but_certain_is_never_dropped():
    assert halo([1, 1, 0.95, 1, 0], 0.5) == [0, 1, 3, 2]


@pytest.mark.parametrize("pose", [(40, 0), (179, 10), (-180, -30), (0, 88), (75, -90)], ids=str)
@pytest.mark.parametrize(("columns", "rows", "fov"), [(12, 6, [100, 90]), (64, 32, [60, 40]), (1, 1, [10, 170])])
def test_a_still_viewers_next_tiles_are_those_in_view(predictor, pose, columns, rows, fov):
    tiles = {"columns": columns, "rows": rows, "fov_deg": fov, "segment_s": 0.2}
    segment = predictor.predict([pose] * 31, tiles=tiles)["tiles"][0]
    probability = np.array(segment["probability"])
    surely, maybe = (cast(*pose, columns, rows, np.clip(np.add(fov, more), 1, 175), rays=600) for more in (-14, 20))
    assert (probability[surely] > 0.75).all()
    assert (probability[~maybe] < 0.25).all()
    assert (np.diff(probability[segment["halo"]]) <= 0).all()
    assert probability[segment["halo"]].sum() >= 0.85 * probability.sum()


def test_a_longer_segment_holds_its_parts(predictor, turning):
    def chances(segment_s):
        tiles = predictor.predict(turning, tiles={"columns": 12, "rows": 6, "segment_s": segment_s})["tiles"]
        return np.array([segment["probability"] for segment in tiles])

    assert (chances(5)[0] >= chances(1).max(0) - 0.01).all()


def test_the_last_segment_is_cut_at_five_seconds(predictor, turning):
    tiles = predictor.predict(turning, tiles={"columns": 4, "rows": 4, "segment_s": 2, "start_s": 2})["tiles"]
    assert [(s["start_s"], s["end_s"], s.get("partial")) for s in tiles] == [(2, 4, None), (4, 5, True)]
