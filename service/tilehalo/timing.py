"""The model's clock."""

STEP_S = 0.2
PAST = 31
"""The most samples of history that the model reads: 6 s."""
FUTURE = 25
"""The steps that it predicts: 5 s."""
MAX_GAP_S = 1.0
"""A longer gap between two poses is a break in the motion, and is never interpolated across."""
