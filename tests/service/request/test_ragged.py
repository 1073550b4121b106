import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.request.ragged import cut, joined, within


def test_each_entry_knows_its_place_in_its_row():
    assert within(np.array([2, 0, 3])).tolist() == [0, 1, 0, 1, 2]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1), st.sampled_from(["f4", "f8"]))
def test_rows_that_are_cut_and_joined_are_as_they_were(sizes, kind):
    old, new = np.array(sizes).T
    ends = (old + new).cumsum()
    entries = np.arange(3 * ends[-1], dtype=kind).reshape(3, -1).T
    again, counts = joined(cut(entries, ends - new - old, ends - new), cut(entries, ends - new, ends), entries)
    assert (again.tolist(), counts.tolist()) == (entries.tolist(), (old + new).tolist())
