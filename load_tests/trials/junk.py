"""15 real viewers of each video among 200 idle, random or repeated streams, learned and built by the command."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from load_tests.bench import Bench
from load_tests.servers import ALL_CORES, tilehalo
from load_tests.watching import PATIENT, ask, of_split, openings, teach, windows_of
from tilehalo.geometry.sphere import Floats
from tilehalo.store.audiences import add_traces
from tilehalo.traces import Trace

SECONDS = 30
VIDEOS = 1
REAL, JUNK = 15, 200
EACH = 50
SPHERE_DEG = np.array([180, 90])

random = np.random.default_rng(0)
KINDS: dict[str, Callable[[Floats], Floats]] = {
    "idle": lambda like: random.uniform(-1, 1, 2) * SPHERE_DEG + random.normal(0, 0.1, like.shape),
    "noise": lambda like: random.uniform(-1, 1, like.shape) * SPHERE_DEG,
    "a random walk": lambda like: random.normal(0, [8, 2], like.shape).cumsum(0),
    "repeated": lambda like: like,
}
"""Each makes a stream as long as a viewing of another video, which is the one that is repeated."""


def flood(kind: str, real: list[Trace]) -> list[Trace]:
    """The real viewers and the junk in a random order, under ids of their own."""
    traces = list(real)
    models = list({trace.video: trace for trace in real}.values())
    for model, other in zip(models, models[1:] + models[:1], strict=True):
        like = np.pad(other.angles_deg, ((0, len(model.angles_deg)), (0, 0)), "reflect")[: len(model.angles_deg)]
        made = (KINDS[kind](like).clip([-np.inf, -90], [np.inf, 90]) for _ in range(JUNK))
        traces += [replace(model, viewer=f"junk {i}", angles_deg=angles_deg) for i, angles_deg in enumerate(made)]
    return [replace(traces[i], video=f"{traces[i].video} {kind}") for i in random.permutation(len(traces))]


async def run(bench: Bench) -> None:
    clips, folder = openings(bench.traces, VIDEOS, bench.seconds), bench.folder / "audience"
    earlier, windows = of_split(clips, "new_video"), windows_of(of_split(clips, "test"), every=10)
    real = [t for video in sorted({t.video for t in earlier}) for t in [t for t in earlier if t.video == video][:REAL]]
    floods = {kind: flood(kind, real) for kind in KINDS}
    add_traces(folder, real + [replace(t, video=f"{t.video} built") for own in floods.values() for t in own])
    with tilehalo("--audience", folder, "--learn", *PATIENT, cores=ALL_CORES) as server:
        alone = ask(server, windows)
        bench.show(f"{len(windows):,} windows, with the real viewers alone: error ratio", alone.error_ratio)
        bench.show("and the coverage of a 0.9 halo", alone.coverage)
        bench.bar("and the mean `audience`", alone.audience, ">", REAL - 1)
        for kind, traces in floods.items():
            await teach(server, traces, EACH)
            for way, suffix in ("learned", f" {kind}"), ("built", f" {kind} built"):
                score = ask(server, windows, suffix)
                name = f"{kind}, {way}, `audience` {score.audience:.1f}: the gap in"
                bench.bar(f"{name} error ratio", abs(score.error_ratio - alone.error_ratio), "<=", 0.01)
                bench.bar(f"{name} coverage", abs(score.coverage - alone.coverage), "<=", 0.015)
