"""Requests to try, as the API's page offers them."""

from typing import Any

EXAMPLES: dict[str, dict[str, Any]] = {
    "plain": {"summary": "Three poses, 0.2 s apart", "value": {"history": [[10.0, 0.0], [12.5, 0.4], [15.1, 0.9]]}},
    "player": {
        "summary": "A WebXR player asks which tiles to fetch",
        "value": {
            "history": [[0.0, 0.0, 0.0, 1.0], [0.0, -0.02, 0.0, 0.9998], [0.01, -0.04, 0.0, 0.9991]],
            "times_s": [12.0, 12.21, 12.4],
            "format": "webxr",
            "coverage": 0.95,
            "tiles": {"columns": 12, "rows": 6, "start_s": 2.0},
            "video": {"id": "reef", "time_s": 41.2},
            "fields": ["tiles.share", "confidence"],
        },
    },
    "samples": {"summary": "Draw trajectories", "value": {"history": [[0.0, 0.0], [3.0, 1.0]], "samples": 2}},
}
BATCH_EXAMPLES = {"all": {"value": {"requests": [example["value"] for example in EXAMPLES.values()]}}}
