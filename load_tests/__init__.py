"""Load tests and benchmarks. Each starts its own servers on loopback and stops by itself."""

import os
from pathlib import Path

# Before NumPy loads: its idle threads would spin on the server's core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent
LOOPBACK = "127.0.0.1"
