"""Release 0.1.0, taken from git."""

import os
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from load_tests import LOOPBACK, ROOT
from load_tests.servers import Server, Word, free_port, running

COMMIT = "759ff59"
NEEDS = "picows==2.3.1"
"""What that release imports and this one does not."""
BUILD_AUDIENCE = """
import sys
from pathlib import Path
from tilehalo.store.audiences import add_traces
from tilehalo.traces import read_traces
folder, *traces = map(Path, sys.argv[1:])
add_traces(folder, read_traces(traces))
"""


class Release:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        code, self._folder = folder / "service", folder
        archive = subprocess.check_output(["git", "archive", COMMIT, "service", "models"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "pip", "install", "-qqq", "--target", code, NEEDS], check=True)
        self._env = {"PYTHONPATH": str(code)}

    def audience(self, traces: list[Path]) -> Path:
        """In that release's format."""
        folder = self._folder / "audience"
        subprocess.run([sys.executable, "-c", BUILD_AUDIENCE, folder, *traces], env=os.environ | self._env, check=True)
        return folder

    def serve(self, *options: Word) -> AbstractContextManager[Server]:
        port = free_port()
        serve: list[Word] = [sys.executable, "-m", "tilehalo", "serve", "--host", LOOPBACK, "--port", port]
        return running([*serve, "--workers", 1, *options], port, env=self._env)
