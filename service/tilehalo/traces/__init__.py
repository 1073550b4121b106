"""Reading and writing trace files. pyarrow is imported only when a file is opened."""

from tilehalo.traces.files import read_path, read_traces, write_recording, write_traces
from tilehalo.traces.trace import Trace

__all__ = ["Trace", "read_path", "read_traces", "write_recording", "write_traces"]
