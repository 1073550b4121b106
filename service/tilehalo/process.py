"""How a serving process uses its memory and its core. What a platform lacks is left out."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

NICENESS = 10
"""On a busy core, a thread that is this nice gets a tenth of the time."""
COLLECT_AFTER = 20_000
"""New objects. Those of a batch all die together, by their reference counts, and should start no collection."""
KEPT_BYTES = 16 << 20
"""Of freed memory. glibc would hand a batch's arrays back to the kernel, and pay to get them again for the next."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")


def configure_heap() -> None:
    """Call it before other threads start."""
    gc.set_threshold(COLLECT_AFTER)
    if _IS_GLIBC:
        _LIBC.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, KEPT_BYTES)
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # or each thread would keep that much of its own


def release_heap() -> None:
    """Give the kernel all that has been freed, such as an old model."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def yield_to_replies() -> None:
    """For a thread whose jobs take tens of milliseconds, as loading a model or writing a recording does."""
    if sys.platform == "linux":  # elsewhere the whole process would be made nice
        with suppress(OSError):  # a sandbox may forbid it
            os.nice(NICENESS)
