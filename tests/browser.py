"""Headless Chromium and Firefox, Node.js and the npm packages of tests/package.json.

python -m tests.browser docs/img/playground.png     takes the playground's screenshot
"""

import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytest
from packaging.version import Version
from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.server import serve

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
PATIENCE_MS = 60_000
LOST_SOCKET = re.compile("(Firefox can.t establish a connection|The connection) to .*ws://")
"""Firefox reports these as it does a script's errors."""

expect.set_options(timeout=PATIENCE_MS)


def program(name: str) -> str:
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def node_modules() -> Path:
    folder = Path(__file__).parent / "node_modules"
    if not folder.is_dir():
        pytest.skip("needs `npm install --prefix tests --no-package-lock`")
    return folder


@contextmanager
def chromium(*, webgl: bool = False) -> Iterator[Browser]:
    graphics = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"] if webgl else ["--disable-gpu"]
    executable = program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=FLAGS + graphics) as browser,
    ):
        yield browser


@contextmanager
def firefox(**preferences: Any) -> Iterator[Browser]:
    """The system's own, over WebDriver BiDi."""
    if Version(version("playwright")) >= Version("1.64"):
        pytest.skip("needs Playwright 1.63; 1.66 sends a command that Firefox 153 ESR lacks")
    options = {"channel": "moz-firefox", "executable_path": program("firefox-esr"), "firefox_user_prefs": preferences}
    with sync_playwright() as playwright, playwright.firefox.launch(**options) as browser:
        yield browser


@contextmanager
def tab(browser: Browser, **options: Any) -> Iterator[Page]:
    """A fresh page, which fails the test if a script throws."""
    errors = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        try:
            yield page
        finally:
            thrown = [error for error in errors if not LOST_SOCKET.match(error)]
            assert not thrown, thrown[0]


@contextmanager
def site(folder: Path) -> Iterator[str]:
    """The origin of a player's own web site, which serves `folder` and the npm packages."""
    (folder / "node_modules").symlink_to(node_modules())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}"
        finally:
            http.shutdown()


if __name__ == "__main__":
    with serve() as server, chromium() as browser, tab(browser, viewport={"width": 1280, "height": 600}) as page:
        page.goto(server.url)
        expect(page.locator("#places")).to_contain_text("visits")
        expect(page.locator("#view")).to_have_text(re.compile(r"^(4[89]|50)°"))  # at rest, in another of them
        page.wait_for_timeout(1500)
        page.screenshot(path=sys.argv[1], full_page=True)
