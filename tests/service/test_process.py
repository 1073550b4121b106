import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilehalo import process

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about Linux and glibc")


def test_only_the_thread_that_yields_is_made_nice():
    before = os.nice(0)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(process.yield_to_replies).result()
        assert thread.submit(os.nice, 0).result() == min(before + process.NICENESS, 19)
    assert os.nice(0) == before


def test_a_batchs_memory_is_kept_for_the_next_until_it_is_released():
    program = """
import resource
from tilehalo import process

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [b"x" * size for size in [100_000] * 50]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

process.configure_heap()
faults()
kept = faults()
process.release_heap()
print(kept, faults())
"""
    kept, released = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert kept < released / 10
