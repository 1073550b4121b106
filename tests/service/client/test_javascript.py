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
from tests.service.client.offers import WORKED, allocated, offers
from tilehalo.client.ring import MARGIN_DEG, ring
from tilehalo.client.spread import spread
from tilehalo.request.schema import Tiles

HERE = Path(__file__).parent
PACKAGE = Path(tilehalo.client.__file__).parent
KEY = "a/key+with=signs"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A player's folder, with the client installed from what `npm pack` makes."""
    folder = tmp_path_factory.mktemp("player")
    (folder / "package.json").write_text('{"type": "module"}')
    npm(folder, "install", npm(folder, "pack", PACKAGE).split()[-1])
    return folder


def run(project, *command, given=""):
    env = os.environ | {"TILEHALO_JS": (PACKAGE / "tilehalo.js").as_uri()}
    done = subprocess.run(command, cwd=project, env=env, input=given, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def npm(project, *arguments):
    return run(project, program("npm"), *arguments, "--offline", "--no-audit", "--cache", project / "cache")


def node(project, *arguments, given=""):
    return run(project, program("node"), *arguments, given=given)


def call(project, name, cases):
    """What one of the package's functions gives for each list of arguments."""
    script = f"""import {{ readFileSync }} from "node:fs";
        import {{ {name} }} from "tilehalo";
        console.log(JSON.stringify(JSON.parse(readFileSync(0)).map((given) => {name}(...given))));"""
    return json.loads(node(project, "--input-type=module", "-e", script, given=json.dumps(cases)))


def test_timing_and_recovery(project):
    assert "# fail 0" in node(project, "--test", "--test-reporter=tap", HERE / "tilehalo.test.js")


def test_the_package_is_the_client_alone_and_installs_from_its_folder_too(project, tmp_path):
    packed = {path.name for path in (project / "node_modules/tilehalo").iterdir()}
    assert packed == {"package.json", "tilehalo.js", "tilehalo.d.ts"}
    (tmp_path / "package.json").write_text("{}")
    npm(tmp_path, "install", PACKAGE)
    assert call(tmp_path, "ring", [[[0, 0], {"columns": 1, "rows": 1}]]) == [[0]]


def test_it_allocates_as_the_python_client_does(project):
    cases = [*WORKED, *offers(100, 6, 4), *offers(30, 40, 4), *offers(10, 288, 5)]
    plans = call(project, "allocate", [[case["share"], case | {"budgetBytes": case["budget"]}] for case in cases])
    expected = map(allocated, cases)
    assert plans == [{"quality": it.quality, "bytes": it.bytes, "overBudget": it.over_budget} for it in expected]


def test_the_ring_is_the_python_clients(project):
    views = [*np.random.default_rng(0).uniform([-180, -90], [180, 90], (40, 2)).tolist(), [0, 0], [180, 90]]
    grids = [
        *((1, 1, [100, 90], "equirect"), (5, 3, [50, 100], "equirect"), (32, 16, [170, 10], "equirect")),
        *((3, 2, [100, 90], "cubemap"), (4, 4, [50, 100], "eac")),
    ]
    cases = [(view, *grid) for view in views for grid in grids]
    names = "columns", "rows", "fovDeg", "projection"
    rings = call(project, "ring", [[view, dict(zip(names, grid, strict=True))] for view, *grid in cases])
    assert rings == [ring(np.array(view, float), *grid, MARGIN_DEG, projection) for view, *grid, projection in cases]


def test_the_spread_is_the_python_clients(project):
    """That one adds up exact viewports, so this also checks where the rays of this one fall."""
    grids = [{"columns": 3, "rows": 4, "projection": projection} for projection in ("equirect", "cubemap", "eac")]
    views = [[0, 0], [100, 30], [-179, -20], [-70, 75], [40, -90]]
    cases = [(view, ahead_s, grid) for view in views for ahead_s in (0, 1, 6) for grid in grids]
    for (view, ahead_s, grid), share in zip(cases, call(project, "spread", cases), strict=True):
        np.testing.assert_allclose(share, spread(view, ahead_s, Tiles(**grid)), atol=0.015)


def test_the_types_fit_three_and_the_dom(project):
    for name in "three", "@types":
        (project / "node_modules" / name).symlink_to(node_modules() / name)
    (project / "player.ts").write_text("""
        import { Quaternion } from "three";
        import { Tilehalo, ring } from "tilehalo";
        const client = new Tilehalo({ columns: 12, rows: 6, onPrediction: (reply) => reply.halo_deg?.[0] });
        client.update(new Quaternion(), document.createElement("video"));
        client.update(new DOMPointReadOnly(), { currentTime: 3 });
        client.update([10, 0]);
        export const tiles: number[] = [...client.tiles(2).tiles, ...ring([0, 0], { columns: 4, rows: 2 })];
        const plan = await client.plan(2, { sizes: [[1, 2]], budgetBytes: 9, held: [null] });
        export const quality: number[] = plan.quality;
        // @ts-expect-error
        client.plan(2, { sizes: [[1, 2]] });
        // @ts-expect-error
        client.configure({ fov_deg: [90, 90] });
        // @ts-expect-error
        client.update([1, 2, 3]);
    """)
    options = "--noEmit --strict --skipLibCheck --module nodenext --target es2022"
    node(project, node_modules() / "typescript/bin/tsc", *options.split(), "player.ts")


@pytest.fixture(scope="module")
def browser():
    with chromium(webgl=True) as started:
        yield started


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(HERE / "marker.html", folder)
    with site(folder) as served:
        yield served


def open_player(page, origin, server):
    page.goto(f"{origin}/marker.html#{server.port}")
    page.wait_for_function("() => globalThis.face")


@pytest.fixture(scope="module")
def server(origin):
    with serve("--origin", origin, env={"TILEHALO_API_KEY": KEY}) as running:
        yield running


def test_a_marker_on_a_video_sphere_is_in_the_tile_that_is_chosen(browser, origin, server):
    with tab(browser) as page:
        open_player(page, origin, server)
        # Both sides of the seam, the picture's centre, high and low; one with the head rolled.
        for tile, roll_deg in (24, 0), (47, 0), (30, 0), (15, 0), (56, 40):
            seen = page.evaluate("(given) => face(given)", {"tile": tile, "rollDeg": roll_deg, "key": KEY})
            assert seen == {"pixel": [255, 0, 0], "ring": tile, "spread": tile, "server": tile, "plan": tile}


def test_a_page_can_tell_a_key_from_a_stopped_server_and_outlives_it(browser, origin, server):
    with tab(browser) as page:
        with serve("--origin", origin) as first:
            open_player(page, origin, first)
            page.evaluate("() => follow()")
            page.wait_for_function("() => client.tiles(2).source === 'server'")
        page.wait_for_function("() => client.tiles(2).source === 'ring' && codes.at(-1) === 'unreachable'")
        for key, code in (None, "key-needed"), ("wröng", "key-refused"):
            page.evaluate("(options) => client.configure(options)", {"url": server.url, "key": key})
            page.wait_for_function("(code) => codes.at(-1) === code", arg=code)
        page.evaluate("(key) => client.configure({ key })", f"{KEY} ")
        page.wait_for_function("() => client.tiles(2).source === 'server'")


def test_the_server_takes_what_it_sends_at_any_speed(project, server):
    script = """import assert from "node:assert";
        import { setTimeout } from "node:timers/promises";
        import { Tilehalo } from "tilehalo";
        const [url, key] = process.argv.slice(1);
        const onError = (error) => assert.notEqual(error.code, "refused", error.message);
        const grid = { columns: 2, rows: 2, projection: "eac", fovDeg: [8, 175] };
        const client = new Tilehalo({ url, key, ...grid, videoId: "a/ü", deadlineS: 60, onError });
        for (const segmentS of [0.1, 1.001, 10]) for (const playbackRate of [-1, 0.0625, 1, 100]) {
          client.configure({ segmentS, yawOffsetDeg: playbackRate });
          do {
            client.update([0, 0.6, 0, 0.8], { currentTime: 31.7, playbackRate });
            await setTimeout(10);
          } while (client.tiles(31.7).source === "ring");
          const offer = { sizes: Array(24).fill([1, 2]), budgetBytes: 30 };
          for (const plan of await Promise.all([0, 31, 33, 900].map((startS) => client.plan(startS, offer)))) {
            assert.deepEqual([plan.source, plan.bytes], ["server", 30]);
          }
        }
        client.close();"""
    node(project, "--experimental-websocket", "--input-type=module", "-e", script, server.url, KEY)
