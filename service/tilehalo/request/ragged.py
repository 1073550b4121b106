"""A batch's rows differ in length, so their entries lie end to end in one array.

Between its messages, a stream keeps its own entries as bytes. They are several times quicker to cut and to join than
small arrays, and hold no view that would keep a whole batch in memory.
"""

from collections.abc import Iterable, Sequence
from operator import add

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints


def within(counts: Ints) -> Ints:
    """For rows of these lengths, each entry's index in its row."""
    ends = counts.cumsum()
    index: Ints = np.arange(ends[-1]) - (ends - counts).repeat(counts)
    return index


def cut(entries: Floats, firsts: Ints, ends: Ints) -> list[bytes]:
    """For each row, `entries[first:end]`. `entries` has two axes."""
    data, size = entries.tobytes(), entries.shape[1] * entries.itemsize
    return [data[first:end] for first, end in zip((firsts * size).tolist(), (ends * size).tolist(), strict=True)]


def joined(old: Iterable[bytes], new: Sequence[bytes], like: Floats) -> tuple[Floats, Ints]:
    """Each row's old entries and then its new ones, of the width and type of `like`'s. And how many each row has."""
    rows = list(map(add, old, new))
    entries = np.frombuffer(b"".join(rows), like.dtype).reshape(-1, like.shape[1])
    return entries, np.array(list(map(len, rows))) // entries.strides[0]
