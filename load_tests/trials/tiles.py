"""What tiles cost, and what other requests feel while the tables of new grids are built."""

import asyncio

from load_tests.bench import HELD_P99_MS, Bench, ratios
from load_tests.generator import Generator
from load_tests.servers import tilehalo
from load_tests.workloads import PLAYER_TILES, Workload, histories, thinned

SECONDS = 2
BYSTANDERS_PER_S = 1000


async def run(bench: Bench) -> None:
    requests = histories(bench.traces)
    plain, tiled = Workload.posts(requests), Workload.posts(histories(bench.traces, tiles=PLAYER_TILES))
    # The largest grid, each time with a viewport that the server has not seen.
    grids = [{"columns": 64, "rows": 32, "fov_deg": [60 + n % 100, 60 + n // 100]} for n in range(4096)]
    unseen = Workload.posts(thinned(requests, len(grids), lambda request: request | {"tiles": grids.pop()}))
    with tilehalo() as server:
        without, with_tiles = await bench.rates(server, plain, tiled)
        bench.show("no tiles: requests a second", without)
        bench.show("12x6 tiles: requests a second", with_tiles)
        bench.bar("cost of a 12x6 reply over one with no tiles", ratios(without, with_tiles), "<=", 3)

        async with Generator(server.port, plain, 64) as bystanders, Generator(server.port, unseen, 1) as newcomer:
            seconds = bench.seconds * bench.repeats
            calm = await bystanders.pace(BYSTANDERS_PER_S, seconds)
            before_mb = server.memory_mb()
            beside, built = await asyncio.gather(bystanders.pace(BYSTANDERS_PER_S, seconds), newcomer.saturate(seconds))
        bench.check(beside, plain)
        bench.show("new 64x32 grids, one after another", len(built.status))
        bench.show("a new grid's first reply: p50, ms", built.ms(50))
        bench.show("memory that they added, MB", server.memory_mb() - before_mb)
        bench.show("other requests' p99 with no new grids, ms", calm.ms(99))
        bench.bar("other requests' p99 beside new grids, ms", beside.ms(99), "<", HELD_P99_MS)
        bench.show("other requests' longest wait, ms", beside.ms(100))
        bench.bar("failed requests", beside.failed + built.failed, "==", 0)
