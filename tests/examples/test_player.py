"""examples/player, as its README runs it: cut a video, serve it, and watch it in Chromium on a slow link."""

import io
import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from tests.browser import chromium, node_modules, program, tab
from tests.server import environment

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "player"
SECONDS = 3
SIDE = 160
SCREEN = {"width": SIDE, "height": SIDE}


@pytest.fixture
def folder(tmp_path):
    program("ffmpeg")
    return shutil.copytree(EXAMPLE, tmp_path / "player", ignore=shutil.ignore_patterns("node_modules", "tiles"))


def cut(folder, *arguments):
    return subprocess.run([sys.executable, folder / "cut.py", *map(str, arguments)], capture_output=True, text=True)


def top_bytes(folder):
    tracks = ElementTree.parse(folder / "tiles" / "video.mpd").findall(".//{*}AdaptationSet/{*}Representation[last()]")
    ranges = [url.get("mediaRange").split("-") for track in tracks for url in track.findall(".//{*}SegmentURL")]
    return sum(int(last) - int(first) + 1 for first, last in ranges)


@contextmanager
def served(folder):
    (folder / "node_modules").symlink_to(node_modules())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(listener.fileno()), "--log-level=error"]
        with subprocess.Popen(command, cwd=folder, env=environment(), pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.terminate()


def sharpness(page):
    """The mean step in brightness between neighbouring pixels, in the middle of the screen."""
    picture = imread(io.BytesIO(page.screenshot(style="aside { display: none }")))
    middle = picture[SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4, :3].mean(axis=-1)
    return np.abs(np.diff(middle)).mean()


def turn_round(page):
    """A drag across the whole screen is a quarter of a turn."""
    for _ in range(2):
        page.mouse.move(0, 2)
        page.mouse.down()
        page.mouse.move(SIDE, 2)
        page.mouse.up()


def watch(page, url, bytes_per_s, *, told):
    """Plays the video to its end on a throttled link, and gives the bytes of the segments that were fetched."""
    ranges, replies = [], []
    page.on("request", lambda request: ranges.extend(re.findall(r"(\d+)-(\d+)", request.headers.get("range", ""))))
    page.on("websocket", lambda stream: stream.on("framereceived", lambda text: replies.append(json.loads(text))))
    page.route("**/video.mpd", lambda _: None)  # the page's code comes at full speed, and the manifest waits
    page.goto(url)
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    slow = {"offline": False, "latency": 0, "downloadThroughput": bytes_per_s, "uploadThroughput": -1}
    link.send("Network.emulateNetworkConditions", slow)
    if told:
        page.fill("#mbps", str(bytes_per_s / 125_000))
    page.unroute("**/video.mpd")
    expect(page.locator("#status")).to_contain_text("Ended")
    assert page.inner_text("#error") == ""
    assert len(replies[-1]["tiles"][0]["share"]) == 18
    return sum(int(last) - int(first) + 1 for first, last in ranges if first != "0")


def test_on_a_slow_link_what_is_in_view_is_sharper_than_what_is_behind(folder):
    assert cut(folder, "--width", 576, "--seconds", SECONDS).returncode == 0
    whole = top_bytes(folder)
    link_bytes = 0.6 * whole
    with served(folder) as url, chromium(webgl=True) as browser:
        with tab(browser, viewport=SCREEN) as page:
            fetched = watch(page, url, link_bytes / SECONDS, told=False)
            assert 0 < fetched < link_bytes
            assert f"Saved {100 * (1 - fetched / whole):.0f}%" in page.inner_text("#saved")
        # A busy machine is itself a slow link, so for the picture the page is told the rate that it would measure.
        with tab(browser, viewport=SCREEN) as page:
            assert watch(page, url, link_bytes / SECONDS, told=True) < link_bytes
            in_view = sharpness(page)
            turn_round(page)
            assert in_view > 1.5 * sharpness(page)


def test_any_video_is_cut_into_tiles_that_lie_where_the_manifest_says(folder, tmp_path):
    """An odd size and frame rate, sound, and a colon in its name. Only the second row's fifth tile is white."""
    video = tmp_path / "my clip: 1.mkv"
    picture = "color=black:size=302x150:rate=7:duration=1.5,drawbox=x=202:y=50:w=50:h=50:color=white:t=fill"
    sources = ["-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", "sine=duration=1.5"]
    subprocess.run(["ffmpeg", "-loglevel", "error", *sources, video], check=True)
    assert cut(folder, video, "--width", 200).returncode == 0

    sets = ElementTree.parse(folder / "tiles" / "video.mpd").findall(".//{*}AdaptationSet")
    files = {one.find("{*}SupplementalProperty").get("value"): one.findall(".//{*}BaseURL") for one in sets}
    assert [len(qualities) for qualities in files.values()] == [3] * 18
    for place, white in ("0,4,1,1,1,6,3", True), ("0,1,1,1,1,6,3", False):
        grey = ["-frames:v", "1", "-pix_fmt", "gray", "-f", "rawvideo", "-"]
        pixels = subprocess.check_output(
            ["ffmpeg", "-v", "error", "-i", folder / "tiles" / files[place][-1].text, *grey]
        )
        assert (len(pixels), np.mean(list(pixels)) > 200) == (32 * 32, white)


def test_a_file_that_is_no_video_is_refused_plainly(folder):
    done = cut(folder, folder / "package.json")
    assert (done.returncode, "could not cut" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_it_is_tested_with_the_libraries_that_it_names():
    tested = json.loads((ROOT / "tests" / "package.json").read_text())["devDependencies"]
    assert json.loads((EXAMPLE / "package.json").read_text())["dependencies"].items() <= tested.items()
