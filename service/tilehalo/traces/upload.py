"""A trace file from a stranger, read for playing back.

A small Parquet file can unpack to any size, so the reader runs in a process of its own, with limits on memory and
time. That also keeps pyarrow, and the GIL that reading takes, out of the server's workers.
"""

import os
import resource
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from tilehalo.errors import TraceError
from tilehalo.traces.files import CSV, PARQUET, read_viewing

MAX_MEMORY_BYTES = 768 << 20
MAX_READING_S = 30
POSES_PER_S = 30
MAX_POSES = 3600 * POSES_PER_S
TOO_LARGE = "it is too large to play; save an hour or less of one viewer on its own"
# Arrow's own allocator and each thread of BLAS reserve far more than they use, which would count against the limit.
FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
BAD_FILE = 65
"""The reader's exit status when what it printed says what is wrong with the file."""


def read_upload(data: bytes) -> bytes:
    """JSON with the `stretches` of the viewing that `tilehalo predict` reads. Blocks, and raises `TraceError`."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "upload").with_suffix(PARQUET if data.startswith(b"PAR1") else CSV)
        path.write_bytes(data)
        command = [sys.executable, "-P", "-m", __name__, str(path)]
        try:
            reader = subprocess.run(command, capture_output=True, timeout=MAX_READING_S, env=os.environ | FRUGAL)
        except subprocess.TimeoutExpired:
            raise TraceError(TOO_LARGE) from None
    if reader.returncode == BAD_FILE:
        raise TraceError(reader.stdout.decode().removeprefix(str(path)).lstrip(":, "))
    reader.check_returncode()
    return reader.stdout


def to_json(path: Path) -> bytes:
    """Each stretch is a list of [time, yaw, pitch], thinned to what a screen can show."""
    rows, edges = read_viewing(path)
    kept = np.diff(np.floor(rows.time_s * POSES_PER_S), append=np.inf) != 0
    kept[edges[1:] - 1] = True
    if kept.sum() > MAX_POSES:
        raise TraceError(TOO_LARGE)
    poses = np.column_stack([rows.time_s, rows.angles_deg])
    stretches = [poses[a:b][kept[a:b]].tolist() for a, b in pairwise(edges)]
    return orjson.dumps({"stretches": stretches})


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        sys.stdout.buffer.write(to_json(Path(sys.argv[1])))
    except (TraceError, MemoryError) as error:
        sys.stdout.buffer.write((str(error) if isinstance(error, TraceError) else TOO_LARGE).encode())
        sys.exit(BAD_FILE)
