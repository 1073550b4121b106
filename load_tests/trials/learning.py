"""What `--learn` costs with 1,000 videos being watched, each by one stream of a player that never waits."""

import asyncio
from dataclasses import replace

import numpy as np
import orjson
from websockets.frames import Frame, Opcode

from load_tests.bench import Bench
from load_tests.generator import Generator
from load_tests.links import Link
from load_tests.servers import Server, tilehalo
from load_tests.workloads import PLAYER_TILES, Workload
from tilehalo.store.audiences import add_traces
from tilehalo.store.learning import FOLD_S
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace

SECONDS = 2 * (FOLD_S + 10)
"""Each half pays for a fold."""
VIDEOS = 1000
EARLIER = 3
"""Each video has an audience already, so that both servers pay for reading one."""
TICKS = 1500
SPREAD = 300
"""Streams begin at different ticks of a minute."""
WARM_S = 2


class Viewers(Generator):
    """Stream n watches video n, and its messages are made as they are sent."""

    def __init__(self, port: int, paths: list[list[list[float]]], options: dict[str, object]) -> None:
        super().__init__(port, Workload("/stream", [b""] * TICKS, []), len(paths))
        self.paths, self.options = paths, options
        self.numbers: dict[Link, int] = {}

    def send(self, link: Link, due: float) -> None:
        if link not in self.numbers:
            self.numbers[link] = len(self.numbers) % len(self.paths)
            link.position = self.numbers[link] % SPREAD
        number, tick = self.numbers[link], link.position
        video = {"id": f"video {number}", "time_s": tick * STEP_S}
        body = orjson.dumps(
            {"history": [self.paths[number][tick]], "video": video, "viewer": f"viewer {number}"} | self.options
        )
        self.messages[tick] = Frame(Opcode.TEXT, body).serialize(mask=True)
        super().send(link, due)


def lengthened(trace: Trace) -> Trace:
    return replace(trace, start=0, angles_deg=np.pad(trace.angles_deg, ((0, TICKS), (0, 0)), "reflect")[:TICKS])


async def saturate(server: Server, viewers: Viewers, seconds: float) -> tuple[float, int, list[float]]:
    """Messages a second, failures, and the server's memory second by second."""
    async with viewers:
        await viewers.saturate(WARM_S)
        load, memory_mb = asyncio.ensure_future(viewers.saturate(seconds)), []
        while not (await asyncio.wait([load], timeout=1))[0]:
            memory_mb.append(server.memory_mb())
    return load.result().per_s, load.result().failed, memory_mb


async def run(bench: Bench) -> None:
    real = [trace for trace in bench.traces if trace.split in ("test", "new_video")] or bench.traces
    traces = [lengthened(real[i]) for i in np.random.default_rng(0).integers(len(real), size=VIDEOS)]
    earlier = [
        replace(traces[n - k - 1], video=f"video {n}", viewer=str(k)) for n in range(VIDEOS) for k in range(EARLIER)
    ]
    add_traces(folder := bench.folder / "audience", earlier)
    paths = [trace.angles_deg.astype(float).round(3).tolist() for trace in traces]
    options: dict[str, object] = {"tiles": PLAYER_TILES | {"segments": 1}, "fields": ["tiles.share"]}
    with tilehalo("--audience", folder, "--queue-s", 5) as server:
        without, failed, _ = await saturate(server, Viewers(server.port, paths, options), bench.seconds / 2)
    with tilehalo("--audience", folder, "--queue-s", 5, "--learn") as server:
        learning, more, memory_mb = await saturate(server, Viewers(server.port, paths, options), bench.seconds)
        bench.bar("viewers who joined a minute's audience", server.metric("tilehalo_learned_blocks_total"), ">=", 990)
        bench.bar(
            "failed messages and writes", failed + more + server.metric("tilehalo_store_write_errors_total"), "==", 0
        )
    bench.show("without --learn: messages a second", without)
    bench.show("with it", learning)
    bench.bar("throughput with --learn over that without", learning / without, ">=", 0.85)
    quarters_mb = [float(quarter.max()) for quarter in np.array_split(memory_mb, 4)]
    for number, most_mb in enumerate(quarters_mb, 1):
        bench.show(f"the most memory in quarter {number}, MB", most_mb)
    bench.bar(
        "the most in the second half, over that in the first", max(quarters_mb[2:]) / max(quarters_mb[:2]), "<", 1.1
    )
