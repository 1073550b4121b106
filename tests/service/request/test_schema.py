import json

import pytest

from tilehalo.errors import RequestError
from tilehalo.request.schema import MAX_POSES, PredictRequest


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
def test_an_error_names_the_place(body, place):
    with pytest.raises(RequestError) as error:
        PredictRequest.from_json(body.encode())
    assert error.value.detail[0]["loc"] == ["body", *place]


def test_every_integer_may_be_written_with_a_point():
    def body(number):
        tiles = {"columns": number(12), "rows": number(6), "segments": number(1)}
        return {"history": [[0, 0]], "samples": number(2), "tiles": tiles}

    assert json.dumps(PredictRequest.model_json_schema()).count('"integer"') == 4, "add the new field above"
    plain = PredictRequest.from_python(body(int))
    assert PredictRequest.from_json(json.dumps(body(float)).encode()) == plain
    assert PredictRequest.from_python(body(float)) == plain
