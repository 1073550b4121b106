import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.errors import RequestError
from tilehalo.request.schema import LONG_BODY_BYTES, MAX_POSES, PredictRequest


def test_a_flood_of_fields_is_refused_unread_but_the_largest_real_request_is_not():
    with pytest.raises(RequestError, match="far more fields"):
        PredictRequest.from_json(json.dumps(dict.fromkeys(range(5000), 0)).encode())
    largest = {"history": [[0.123456, 0]] * MAX_POSES, "video": {"id": ":" * 256, "time_s": 0}}
    assert len(PredictRequest.from_json(json.dumps(largest).encode()).history.widths) == MAX_POSES


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ('{"history": [[0, NaN]]}', ["history", 0, 1]),
        ('{"history": [[0, true]]}', ["history", 0, 1]),
        ('{"history": [[0, 0]], "coverge": 0.9}', ["coverge"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 65, "rows": 6}}', ["tiles", "columns"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 12.5, "rows": 6}}', ["tiles", "columns"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 1e999, "rows": 6}}', ["tiles", "columns"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 12, "rows": true}}', ["tiles", "rows"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 12, "rows": 6, "segments": 0}}', ["tiles", "segments"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 2, "rows": 2, "projection": "cube"}}', ["tiles", "projection"]),
        ('{"history": [[0, 0]], "tiles": {"columns": 17, "rows": 2, "projection": "eac"}}', ["tiles"]),
    ],
)
@pytest.mark.parametrize("size", [0, LONG_BODY_BYTES.start])
def test_an_error_names_the_place(body, place, size):
    with pytest.raises(RequestError) as error:
        PredictRequest.from_json(body.encode().ljust(size))
    assert error.value.detail[0]["loc"] == ["body", *place]


def test_every_integer_may_be_written_with_a_point():
    def body(number):
        tiles = {"columns": number(12), "rows": number(6), "segments": number(1)}
        return {"history": [[0, 0]], "samples": number(2), "tiles": tiles}

    assert json.dumps(PredictRequest.model_json_schema()).count('"integer"') == 4, "add the new field above"
    plain = PredictRequest.from_python(body(int))
    assert PredictRequest.from_json(json.dumps(body(float)).encode()) == plain
    assert PredictRequest.from_python(body(float)) == plain


scalars = st.sampled_from([None, True, 0, 1, 12, 12.0, 0.7, -1e400, 10**30, 10**400, "a", "omaf", "tiles", "\ud800"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=6)
parts = st.dictionaries(st.sampled_from(["columns", "rows", "segments", "id", "time_s"]), scalars)


@given(st.dictionaries(st.sampled_from(list(PredictRequest.model_fields)), values | parts, max_size=2))
def test_a_long_body_reads_as_a_short_one(fields):
    def outcome(body):
        try:
            return PredictRequest.from_json(body)
        except RequestError as error:
            return error.detail

    body = json.dumps({"history": [[0, 1.5]]} | fields).encode()
    assert outcome(body.ljust(LONG_BODY_BYTES.start)) == outcome(body)
