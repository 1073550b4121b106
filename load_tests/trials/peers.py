"""POSTs to tilehalo beside other servers that run our predictor: each on one core, with the load on another.

mosec's throughput is taken at the best of several settings. A lone request gains nothing from batching, so every peer
answers it with batching off.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from load_tests.bench import Bench, ratios
from load_tests.peers.launch import Settings, granian, install, peer
from load_tests.servers import Server, tilehalo
from load_tests.workloads import Workload, histories, plan_posts, players

SECONDS = 2
US, GRANIAN = "tilehalo", "tilehalo under granian"
BATCHING_MOSEC: list[Settings] = [{"batch": 32}, {"batch": 64}, {"batch": 128, "wait_ms": 2}]
LONE_PEERS = ["mosec", "FastAPI", "BentoML", "LitServe"]

Start = Callable[[], AbstractContextManager[Server]]


async def run(bench: Bench) -> None:
    python = install(bench.peers or bench.folder / "peers")
    loads = {
        "plain": (Workload.posts(histories(bench.traces)), 0.85),
        "6 s with tiles": (Workload.posts(players(bench.traces)), 1),
        "a plan's minute": (plan_posts(bench.traces), 1),
    }
    ours: dict[str, Start] = {
        US: partial(tilehalo, "--audience", bench.audience),
        GRANIAN: partial(granian, bench, python),
    }
    busy = {f"mosec {settings}": partial(peer, bench, python, "mosec", settings) for settings in BATCHING_MOSEC}
    lone = {name: partial(peer, bench, python, name, {"batch": 1}) for name in LONE_PEERS}
    per_s, p50_ms, generator_busy = defaultdict(list), defaultdict(list), 0.0
    for _ in range(bench.repeats):
        for name, start in (ours | busy | lone).items():
            with start() as server:
                for load, (workload, _) in loads.items():
                    await bench.saturated(server, workload, 16, bench.seconds / 4)  # reads audiences, builds tables
                    if name not in lone:
                        tally = await bench.saturated(server, workload)
                        per_s[load, name].append(tally.per_s)
                        generator_busy = max(generator_busy, tally.generator_busy)
                    if name not in busy:
                        p50_ms[load, name].append((await bench.lone(server, workload)).ms(50))

    for measure, figures in {"requests a second": per_s, "lone p50, ms": p50_ms}.items():
        for (load, name), values in sorted(figures.items()):
            bench.show(f"{load}: {name}: {measure}", values)
    for load, (_, bar) in loads.items():
        mosec = max((per_s[load, name] for name in busy), key=statistics.median)
        quickest = min((p50_ms[load, name] for name in lone), key=statistics.median)
        bench.bar(f"{load}: throughput over mosec's", ratios(per_s[load, US], mosec), ">=", bar)
        bench.bar(f"{load}: lone p50 over the quickest peer's", ratios(p50_ms[load, US], quickest), "<", 1)
    bench.bar("the most of its core that the generator used at saturation", generator_busy, "<", 0.8)
