"""tilehalo.js under Node.js, and in Chromium with three.js and a real server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilehalo.client
from tests.browser import chromium, node_modules, program, site, tab
from tests.server import serve
from tilehalo.client.ring import MARGIN_DEG, ring

HERE = Path(__file__).parent
KEY = "a/key+with=signs"


@pytest.fixture
def project(tmp_path):
    """A player's folder, with the client copied in."""
    for name in "tilehalo.js", "tilehalo.d.ts":
        shutil.copy(Path(tilehalo.client.__file__).with_name(name), tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    return tmp_path


def node(project, *arguments):
    env = os.environ | {"TILEHALO_JS": (project / "tilehalo.js").as_uri()}
    command = [program("node"), *arguments]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_timing_and_recovery(project):
    assert "# fail 0" in node(project, "--test", "--test-reporter=tap", HERE / "tilehalo.test.js")


def test_the_ring_is_the_python_clients(project):
    views = [*np.random.default_rng(0).uniform([-180, -90], [180, 90], (40, 2)).tolist(), [0, 0], [180, 90]]
    grids = [(1, 1, [100, 90]), (5, 3, [50, 100]), (12, 6, [100, 90]), (32, 16, [170, 10])]
    cases = [(view, *grid) for view in views for grid in grids]
    script = """import { ring } from "./tilehalo.js";
        const cases = JSON.parse(process.argv[1]);
        const rings = cases.map(([view, columns, rows, fovDeg]) => ring(view, { columns, rows, fovDeg }));
        console.log(JSON.stringify(rings));"""
    rings = json.loads(node(project, "--input-type=module", "-e", script, json.dumps(cases)))
    assert rings == [ring(np.array(view, float), *grid, MARGIN_DEG) for view, *grid in cases]


def test_the_types_fit_three_and_the_dom(project):
    (project / "node_modules").symlink_to(node_modules())
    (project / "player.ts").write_text("""
        import { Quaternion } from "three";
        import { Tilehalo, ring } from "./tilehalo.js";
        const client = new Tilehalo({ columns: 12, rows: 6, onPrediction: (reply) => reply.halo_deg?.[0] });
        client.update(new Quaternion(), document.createElement("video"));
        client.update(new DOMPointReadOnly(), { currentTime: 3 });
        client.update([10, 0]);
        export const tiles: number[] = [...client.tiles(2).tiles, ...ring([0, 0], { columns: 4, rows: 2 })];
        // @ts-expect-error
        client.configure({ fov_deg: [90, 90] });
        // @ts-expect-error
        client.update([1, 2, 3]);
    """)
    options = "--noEmit --strict --skipLibCheck --module nodenext --target es2022"
    node(project, "node_modules/typescript/bin/tsc", *options.split(), "player.ts")


@pytest.fixture(scope="module")
def browser():
    with chromium(webgl=True) as started:
        yield started


@pytest.fixture
def origin(tmp_path):
    shutil.copy(HERE / "marker.html", tmp_path)
    with site(tmp_path) as served:
        yield served


def open_player(page, origin, server):
    page.goto(f"{origin}/marker.html#{server.port}")
    page.wait_for_function("() => globalThis.face")


def test_a_marker_on_a_video_sphere_is_in_the_likeliest_tile(browser, origin):
    with serve("--origin", origin, env={"TILEHALO_API_KEY": KEY}) as server, tab(browser) as page:
        open_player(page, origin, server)
        # Both sides of the seam, the picture's centre, high and low; one with the head rolled.
        for tile, roll_deg in (24, 0), (47, 0), (30, 0), (15, 0), (56, 40):
            seen = page.evaluate("(given) => face(given)", {"tile": tile, "rollDeg": roll_deg, "key": KEY})
            assert seen == {"pixel": [255, 0, 0], "ring": tile, "server": tile}


def test_outlives_a_server(browser, origin):
    with tab(browser) as page:
        with serve("--origin", origin) as first:
            open_player(page, origin, first)
            page.evaluate("() => follow()")
            page.wait_for_function("() => client.tiles(2).source === 'server'")
        page.wait_for_function("() => client.tiles(2).source === 'ring'")
        with serve("--origin", origin, env={"TILEHALO_API_KEY": KEY}) as second:
            page.evaluate("(url) => client.configure({ url, key: 'wrong' })", second.url)
            page.wait_for_timeout(500)
            assert page.evaluate("() => client.tiles(2).source") == "ring"
            page.evaluate("(key) => client.configure({ key })", KEY)
            page.wait_for_function("() => client.tiles(2).source === 'server'")


def test_the_server_takes_what_it_sends_at_any_speed(project):
    script = """import { setTimeout } from "node:timers/promises";
        import { Tilehalo } from "./tilehalo.js";
        const onError = (error) => { if (error.message.includes("refused")) throw error; };
        const client = new Tilehalo({ url: process.argv[1], columns: 12, rows: 6, videoId: "a/ü", onError });
        for (const segmentS of [0.1, 1.001, 10]) for (const playbackRate of [-1, 0.0625, 1, 100]) {
          client.configure({ segmentS });
          do {
            client.update([0, 0.6, 0, 0.8], { currentTime: 31.7, playbackRate });
            await setTimeout(10);
          } while (client.tiles(31.7).source === "ring");
        }
        client.close();"""
    with serve() as server:
        node(project, "--experimental-websocket", "--input-type=module", "-e", script, server.url)
        assert server.metric("requests_total", route="/stream", status="200") >= 12
