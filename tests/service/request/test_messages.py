import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.api.wire import PLAIN, encode
from tilehalo.errors import RequestError
from tilehalo.request.messages import _commas_between_requests, split_batch

DEEP = b'{"requests": ' + b"[" * 1_000_000
VALUES = st.recursive(
    st.none() | st.floats() | st.text() | st.sampled_from(["NaN", "-Infinity", "\ud800", "\\ud", '"],', "\\"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.lists(VALUES, min_size=1, max_size=5))
def test_splitting_gives_each_requests_own_text(values):
    body = encode({"requests": values})
    assert split_batch(body) == [encode(value) for value in values]
    assert _commas_between_requests(body) == len(values) - 1


def test_the_most_requests_are_taken_however_long():
    assert len(split_batch(encode({"requests": [{"history": [[0, 0]] * 100}] * 1024}))) == 1024


def test_too_many_requests_are_refused_without_being_built():
    body = b'{"requests": [' + b"1," * 1_000_000 + b"1]}"
    tracemalloc.start()
    with pytest.raises(RequestError, match="1,024"):
        split_batch(body)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * len(body)


@pytest.mark.parametrize(
    "body",
    [
        {},
        [],
        {"requests": 3},
        {"requests": [], "more": 1},
        {"requests": [PLAIN] * 1025},
        b"{",
        b"",
        b'{"\xff": 1}',
        DEEP,
    ],
    ids=range(9),
)
def test_a_bad_envelope_is_refused_whole(body):
    with pytest.raises(RequestError):
        split_batch(encode(body))
