"""The predicted distribution of one step: a mixture of products of two logistics, in yaw and in pitch.

The decoder gives `5 * components` numbers a step, as five runs of one number per component: the weights'
logits, the yaw and pitch offsets from the last pose, and the logs of the yaw and pitch scales. Head
motion has heavy tails, which few logistics fit better than as many Gaussians.
"""

OFFSET_UNIT_DEG = 20.0
SCALE_UNIT_DEG = 8.0
MIN_SCALE_DEG = 0.5
"""Tiles are degrees wide, so nothing is gained by being sharper."""
MAX_SCALE_DEG = 90.0
