import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilehalo.errors import RequestError
from tilehalo.geometry.sphere import distance_deg
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.schema import PredictReply, PredictRequest

TILES = {"columns": 12, "rows": 6}


def numbers(value):
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name != "halo"]  # ties may fall either way
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [] if isinstance(value, str) else [value]


def test_a_reply_has_the_documented_fields(predictor, turning):
    reply = predictor.predict(turning, tiles=TILES, samples=3)
    assert reply.keys() == PredictReply.model_validate(reply).model_fields_set == PredictReply.model_fields.keys()
    assert np.shape(reply["positions"]) == (25, 2)
    assert np.shape(reply["trajectories"]) == (3, 25, 2)
    for name in ("aleatoric_variance", "epistemic_variance", "halo_deg", "sample_variance"):
        assert len(reply[name]) == 25
        assert min(reply[name]) > 0


def test_fields_choose_what_comes_back(predictor, turning):
    whole = predictor.predict(turning, tiles=TILES)
    assert predictor.predict(turning, tiles=TILES, fields=["rate"]) == {"rate": whole["rate"]}
    for segment in whole["tiles"]:
        del segment["probability"]
    assert predictor.predict(turning, tiles=TILES, fields=["tiles.halo"]) == {"tiles": whole["tiles"]}


@pytest.mark.parametrize("turn_deg", [77, 140, -160])
def test_turning_a_history_turns_the_answer_and_nothing_else(predictor, turning, turn_deg):
    plain, turned = predictor.predict(turning), predictor.predict(np.add(turning, [turn_deg, 0]))
    assert distance_deg(np.add(plain.pop("positions"), [turn_deg, 0]), np.array(turned["positions"])).max() < 0.01
    assert abs(np.array(turned.pop("positions"))[:, 0]).max() <= 180
    assert numbers(turned) == pytest.approx(numbers(plain), rel=1e-3, abs=0.01)


@pytest.mark.parametrize("name", NOTATIONS)
def test_every_format_gets_the_same_answer_in_its_own_terms(predictor, turning, name):
    plain = predictor.predict(turning, samples=1, tiles=TILES)
    history = NOTATIONS[name].write(np.subtract(turning, [30, 0]))
    reply = predictor.predict(history, format=name, yaw_offset_deg=30, samples=1, tiles=TILES)
    for ours, theirs in [
        (reply["positions"], plain["positions"]),
        (reply["trajectories"][0], plain["trajectories"][0]),
    ]:
        assert np.add(NOTATIONS[name].read(np.array(ours)), [30, 0]) == pytest.approx(np.array(theirs), abs=0.01)
    assert numbers(reply["tiles"]) == pytest.approx(numbers(plain["tiles"]), abs=0.05)


def test_an_answer_does_not_depend_on_its_batch(predictor, turning):
    options = [
        {},
        {"coverage": 0.6, "samples": 50},
        {"times_s": np.arange(31) / 9},
        {"format": "omaf", "tiles": TILES | {"start_s": 2.3, "segment_s": 0.7}},
        {"tiles": TILES, "yaw_offset_deg": 5},
        {"tiles": TILES | {"segment_s": 5}, "samples": 2},
        {"format": "unity"},
        {"times_s": -np.arange(31)},
        {"misspelt": 1},
    ]
    requests = [{"history": turning * (1 + i / 300), **options[i % len(options)]} for i in range(300)]
    together = predictor.predict_many(requests)
    assert sum("detail" in reply for reply in together) == 99
    for request, reply in list(zip(requests, together, strict=True))[::7]:
        (alone,) = predictor.predict_many([request])
        assert numbers(reply) == pytest.approx(numbers(alone), rel=1e-4, abs=0.003)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.floats(-90, 90)), min_size=1, max_size=40),
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(0.5, 0.99),
)
def test_any_valid_history_gets_finite_numbers_in_range(predictor, history, offset, coverage):
    reply = predictor.predict(history, yaw_offset_deg=offset, coverage=coverage, tiles=TILES, samples=2)
    assert np.isfinite(np.array(numbers(reply), float)).all()
    assert (abs(np.array(reply["positions"])) <= [180, 90]).all()
    assert 0 < min(reply["halo_deg"]) <= max(reply["halo_deg"]) <= 180
    assert 0 <= reply["confidence"] <= 1


@pytest.mark.parametrize("history", [[], [[0, np.nan]], [[np.inf, 0]], [[0, 91]], [[0]], "text", [[0, object()]]])
def test_bad_input_raises_a_request_error(predictor, history):
    with pytest.raises(RequestError):
        predictor.predict(history)


def test_tuples_and_numpy_values_are_taken(predictor):
    assert predictor.predict(((1, 2),), samples=np.int64(1)) == predictor.predict(np.float32([[1, 2]]), samples=1)


def test_a_new_grid_is_prepared_once(predictor):
    request = PredictRequest.from_python({"history": [[0, 0]], "tiles": {"columns": 3, "rows": 2, "fov_deg": [41, 43]}})
    predictor.tile_preparation(request)()
    assert predictor.tile_preparation(request) is None
