"""How a serving process keeps and frees memory. Where there is no glibc, only Python's collector is set."""

import ctypes
import gc

COLLECT_AFTER = 20_000
"""New objects. Those of a batch all die together, by their reference counts, and should start no collection."""
KEPT_BYTES = 16 << 20
"""Of freed memory. glibc would hand a batch's arrays back to the kernel, and pay to get them again for the next."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")


def settle() -> None:
    """Call it once all is loaded, so that collections need not walk the libraries."""
    gc.set_threshold(COLLECT_AFTER)
    gc.freeze()
    if _IS_GLIBC:
        _LIBC.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, KEPT_BYTES)


def release() -> None:
    """Give the kernel all that has been freed, such as an old model."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
