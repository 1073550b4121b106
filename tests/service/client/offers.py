"""Segments to allocate, for both clients: those of plans.json, which are worked by hand, and seeded ones."""

import json
from pathlib import Path

import numpy as np

from tilehalo.client.allocate import allocate

WORKED = json.loads(Path(__file__).with_name("plans.json").read_text())


def offers(count, tiles, qualities):
    """With ties, shares of 0, sizes that fall, held tiles and budgets past both ends."""
    random = np.random.default_rng(tiles)
    for number in range(count):
        sizes = random.uniform(50, 400, (tiles, 1)) * 2.0 ** np.arange(qualities)
        sizes = (sizes * random.uniform(0.5, 1.5, sizes.shape)).round()
        if number % 7 == 0:
            sizes[:] = sizes[0]
        yield {
            "share": random.dirichlet(np.full(tiles, 0.3)).round(3).tolist(),
            "sizes": sizes.tolist(),
            "budget": round(sizes[:, 0].sum() * 2 ** random.uniform(-0.2, qualities - 0.8)),
            "held": random.integers(-1, qualities, tiles).tolist() if number % 5 == 0 else None,
            "utility": random.uniform(0, 1, qualities).cumsum().tolist() if number % 3 == 0 else None,
        }


def allocated(offer):
    return allocate(
        offer["share"], offer["sizes"], offer["budget"], utility=offer.get("utility"), held=offer.get("held")
    )
