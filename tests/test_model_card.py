from tests.model_card import CARD, filled_in, shortfalls
from tilehalo.store.bundle import SHIPPED, Bundle

TABLE = """| figure | a |
| --- | --- |
| `error_ratio` | 0.900 |
| `halo_coverage` | 0.920 |
| `flagged_spin` | 0.950 |
"""


def test_the_card_is_the_shipped_bundles():
    assert Bundle.read(SHIPPED).manifest.name in CARD.read_text()


def test_only_a_worse_score_falls_short():
    better = {"a": {"error_ratio": 0.8, "halo_coverage": 0.89, "flagged_spin": 1.0}}
    worse = {"a": {"error_ratio": 0.91, "halo_coverage": 0.87, "flagged_spin": 0.9}}
    assert shortfalls(TABLE, better, 0.9) == []
    assert len(shortfalls(TABLE, worse, 0.9)) == 3
    assert shortfalls(filled_in(TABLE, worse), worse, 0.9) == []
