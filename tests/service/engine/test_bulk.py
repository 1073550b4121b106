import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.api.wire import PLAIN, assert_same, call, encode, looking, predictor
from tilehalo.api.bulk import split
from tilehalo.errors import RequestError

VALUES = st.recursive(
    st.none() | st.floats() | st.text() | st.sampled_from(["NaN", "-Infinity", "\ud800", "\\ud", '"],']),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def batch(server, requests):
    return call(server, {"requests": requests}, "/predict/batch")


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(VALUES, max_size=5))
def test_splitting_gives_each_requests_own_text(values):
    assert [bytes(text) for text in split(encode({"requests": values}))] == [encode(value) for value in values]


def test_too_many_requests_are_refused_without_being_built():
    body = b'{"requests": [' + b"1," * 1_000_000 + b"1]}"
    tracemalloc.start()
    with pytest.raises(RequestError, match="1,024"):
        split(body)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * len(body)


def test_results_are_in_order_at_the_largest_size(server):
    requests = [looking(i / 4 - 128, fields=["positions"]) for i in range(1024)]
    requests[7] |= {"tiles": {"columns": 3, "rows": 5}, "fields": ["positions", "tiles"]}  # waits for its grid
    status, reply = batch(server, requests)
    assert status == 200
    for result, expected in zip(reply["results"], predictor().predict_many(requests), strict=True):
        assert_same(result, expected)


def test_long_requests_that_all_wait_for_a_new_grid_are_not_shed(server):
    request = {"history": [[0, 0]] * 4096, "tiles": {"columns": 64, "rows": 31}, "fields": ["tiles.halo"]}
    status, reply = batch(server, [request] * 100)
    assert status == 200
    assert all("tiles" in result for result in reply["results"])


def test_a_bad_request_gets_the_detail_that_it_would_get_alone(server):
    bad = [{"history": [[float("nan"), 0]]}, {"history": [[0, -float("inf")]]}, {"history": [[0, 91]]}, None, 3, {}]
    bad.append(PLAIN | {"video": {"id": "\ud800", "time_s": 0}})
    status, reply = batch(server, [PLAIN, *bad, PLAIN])
    assert status == 200
    assert reply["results"][1:-1] == [call(server, request)[1] for request in bad]
    assert "positions" in reply["results"][0]
    assert "positions" in reply["results"][-1]


def test_one_request_of_a_batch_has_the_same_size_limit(server):
    _, reply = batch(server, [{"history": [[0, 0]] * 200_000}, PLAIN])
    assert "1 MiB" in reply["results"][0]["detail"][0]["msg"]
    assert "positions" in reply["results"][1]


@pytest.mark.parametrize(
    "body",
    [{}, [], {"requests": 3}, {"requests": [], "more": 1}, {"requests": [PLAIN] * 1025}, b"{", b"", b'{"\xff": 1}'],
    ids=range(8),
)
def test_a_bad_envelope_is_refused_whole(server, body):
    status, reply = call(server, body, "/predict/batch")
    assert (status, reply["detail"][0]["loc"][0]) == (422, "body")


def test_deep_nesting_is_refused(server):
    assert call(server, b'{"requests": ' + b"[" * 1_000_000, "/predict/batch")[0] == 422


def test_a_call_returns_at_most_two_million_probabilities(server):
    request = PLAIN | {"tiles": {"columns": 40, "rows": 20, "segment_s": 0.2}}  # 20,000 each
    status, reply = batch(server, [request] * 100)
    assert (status, sum(len(s["probability"]) for r in reply["results"] for s in r["tiles"])) == (200, 2_000_000)
    status, reply = batch(server, [request] * 101)
    assert status == 422
    assert "2,000,000" in json.dumps(reply)
    assert batch(server, [request | {"fields": ["tiles.halo"]}] * 101)[0] == 200
