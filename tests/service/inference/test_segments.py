import numpy as np
import pytest

from tests.rays import cast

BOTH = ["tiles", "tiles.share"]


def tiles_of(predictor, history, fields=BOTH, **tiles):
    return predictor.predict(history, tiles={"columns": 12, "rows": 6} | tiles, fields=fields)["tiles"]


def column(segments, name):
    return np.array([segment[name] for segment in segments])


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        (None, {"halo", "probability"}),
        (["tiles.halo"], {"halo"}),
        (["tiles.share"], {"share"}),
        (["tiles.share", "tiles.halo"], {"share", "halo"}),
        (BOTH, {"share", "halo", "probability"}),
    ],
)
def test_a_segment_holds_what_was_named(predictor, turning, fields, names):
    assert [set(s) for s in tiles_of(predictor, turning, fields)] == [{"start_s", "end_s"} | names] * 5


def test_fewer_segments_are_the_first_of_all(predictor, turning):
    every, two = (tiles_of(predictor, turning, start_s=0.7, segments=most) for most in (None, 2))
    assert [(s["start_s"], s["end_s"], s.get("partial")) for s in two] == [(0.7, 1.7, None), (1.7, 2.7, None)]
    assert column(two, "share") == pytest.approx(column(every[:2], "share"), abs=1.1e-4)


def test_the_last_segment_is_cut_at_five_seconds(predictor, turning):
    tiles = tiles_of(predictor, turning, segment_s=2, start_s=2)
    assert [(s["start_s"], s["end_s"], s.get("partial")) for s in tiles] == [(2, 4, None), (4, 5, True)]


@pytest.mark.parametrize(("columns", "rows", "decimals"), [(1, 1, 4), (12, 6, 4), (64, 32, 5)])
def test_shares_are_short_and_sum_to_one(predictor, turning, columns, rows, decimals):
    shares = column(tiles_of(predictor, turning, columns=columns, rows=rows), "share")
    assert shares.sum(1) == pytest.approx(1, abs=1e-12)
    assert shares.min() >= 0
    assert (shares == shares.round(decimals)).all()


@pytest.mark.parametrize(("projection", "columns", "rows"), [("equirect", 12, 6), ("equirect", 5, 3), ("eac", 2, 2)])
def test_the_shares_of_a_finer_grid_add_up_to_a_coarser_ones(predictor, turning, projection, columns, rows):
    coarse, fine = (
        column(tiles_of(predictor, turning, projection=projection, columns=columns * cut, rows=rows * cut), "share")
        for cut in (1, 2)
    )
    assert fine.reshape(5, -1, 2, columns, 2).sum((2, 4)).reshape(5, -1) == pytest.approx(coarse, abs=0.002)


def test_an_answer_does_not_depend_on_its_batch(predictor, turning):
    rng, grids = np.random.default_rng(0), [{"columns": 12, "rows": 6}, {"columns": 2, "rows": 2, "projection": "eac"}]
    requests = [
        {
            "history": turning * rng.uniform(-1, 1) + (rng.uniform(-100, 100), rng.uniform(-60, 60)),
            "fields": [BOTH, ["tiles.share"], ["tiles"]][i % 3],
            "coverage": rng.uniform(0.5, 0.99),
            "tiles": grids[i % 7 == 0]
            | {"fov_deg": [rng.choice([93.3, 100, 97]), 90], "start_s": rng.uniform(0, 4.9)}
            | {"segment_s": rng.choice([0.2, 0.5, 1, 1.5, 5]), "segments": [None, 1][i % 2]},
        }
        for i in range(120)
    ]
    for request, together in zip(requests, predictor.predict_many(requests), strict=True):
        alone = predictor.predict(**request)["tiles"]
        for name, most in ("share", 2e-4), ("probability", 0.01):
            if name in alone[0]:
                assert abs(column(together["tiles"], name) - column(alone, name)).max() < most
        if "halo" in alone[0]:
            assert all(len({*a["halo"]} ^ {*b["halo"]}) <= 2 for a, b in zip(alone, together["tiles"], strict=True))


@pytest.mark.parametrize("pose", [(40, 0), (179, 10), (-180, -30), (0, 88), (75, -90)], ids=str)
@pytest.mark.parametrize(("columns", "rows", "fov"), [(12, 6, [100, 90]), (64, 32, [60, 40]), (1, 1, [10, 170])])
def test_a_still_viewers_next_tiles_are_those_in_view(predictor, pose, columns, rows, fov):
    (segment,) = tiles_of(predictor, [pose] * 31, columns=columns, rows=rows, fov_deg=fov, segment_s=0.2, segments=1)
    probability = np.array(segment["probability"])
    surely, maybe = (cast(*pose, columns, rows, np.clip(np.add(fov, more), 1, 175), rays=400) for more in (-14, 20))
    assert (probability[surely] > 0.75).all()
    assert (probability[~maybe] < 0.25).all()
    assert (np.diff(probability[segment["halo"]]) <= 0).all()
    assert probability[segment["halo"]].sum() >= 0.85 * probability.sum()


def test_a_longer_segment_holds_its_parts(predictor, turning):
    whole, parts = (tiles_of(predictor, turning, segment_s=segment_s) for segment_s in (5, 1))
    assert (column(whole, "probability")[0] >= column(parts, "probability").max(0) - 0.05).all()
    assert column(whole, "share")[0] == pytest.approx(column(parts, "share").mean(0), abs=3e-4)
