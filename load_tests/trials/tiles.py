"""What tiles cost for one screen and for many, and what other requests feel while new tables are built."""

import asyncio
from itertools import cycle, product
from typing import Any

import numpy as np

from load_tests.bench import HELD_P99_MS, Bench, ratios
from load_tests.generator import Generator
from load_tests.servers import Server, tilehalo
from load_tests.workloads import PLAYER_TILES, Request, Workload, histories

SECONDS = 2
BYSTANDERS_PER_S = 1000
SCREENS = 200
ONE_SHARE: Request = {"segments": 1, "start_s": 2}
CUBE: Request = {"columns": 4, "rows": 4, "projection": "eac"}


def _posts(bench: Bench, tiles: list[Request], **options: Any) -> Workload:
    """Requests that take the `tiles` in turn."""
    requests = histories(bench.traces, **options)
    return Workload.posts([request | {"tiles": own} for request, own in zip(requests, cycle(tiles))])


async def _screens(bench: Bench, server: Server, name: str, tiles: Request, **options: Any) -> list[float]:
    sizes_deg = np.random.default_rng(0).uniform((70, 60), (120, 100), (SCREENS, 2)).round(2).tolist()
    screens = [tiles | {"fov_deg": size_deg} for size_deg in sizes_deg]
    one, many = await bench.rates(server, _posts(bench, [tiles], **options), _posts(bench, screens, **options))
    bench.show(f"{name}: requests a second", one)
    bench.bar(f"{name}: cost of {SCREENS} viewports over one", ratios(one, many), "<=", 2)
    return one


async def run(bench: Bench) -> None:
    plain = Workload.posts(histories(bench.traces))
    # Large grids and viewports, each of which needs tables that the server does not have.
    sizes = product(range(30, 150, 10), range(30, 150, 10), range(33, 65))
    unseen = _posts(bench, [{"columns": columns, "rows": 32, "fov_deg": fov_deg} for *fov_deg, columns in sizes])
    with tilehalo() as server:
        (without,) = await bench.rates(server, plain)
        bench.show("no tiles: requests a second", without)
        with_tiles = await _screens(bench, server, "12x6, five segments", PLAYER_TILES)
        bench.bar("cost of a 12x6 reply over one with no tiles", ratios(without, with_tiles), "<=", 3)
        await _screens(bench, server, "12x6, one segment's shares", PLAYER_TILES | ONE_SHARE, fields=["tiles.share"])
        await _screens(bench, server, "4x4 eac, one segment's shares", CUBE | ONE_SHARE, fields=["tiles.share"])

        async with Generator(server.port, plain, 64) as bystanders, Generator(server.port, unseen, 1) as newcomer:
            seconds = bench.seconds * bench.repeats
            calm = await bystanders.pace(BYSTANDERS_PER_S, seconds)
            before_mb = server.memory_mb()
            beside, built = await asyncio.gather(bystanders.pace(BYSTANDERS_PER_S, seconds), newcomer.saturate(seconds))
        bench.check(beside, plain)
        bench.show("new large grids, one after another", len(built.status))
        bench.show("a new grid's first reply: p50, ms", built.ms(50))
        bench.show("memory that they added, MB", server.memory_mb() - before_mb)
        bench.show("other requests' p99 with no new grids, ms", calm.ms(99))
        bench.bar("other requests' p99 beside new grids, ms", beside.ms(99), "<", HELD_P99_MS)
        bench.show("other requests' longest wait, ms", beside.ms(100))
        bench.bar("failed requests", beside.failed + built.failed, "==", 0)
