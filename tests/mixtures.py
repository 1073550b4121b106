"""Forecast mixtures written by hand."""

import numpy as np

from tilehalo.geometry.mixture import OFFSET_UNIT_DEG, SCALE_UNIT_DEG


def raw_mixture(weights, offsets_deg, scales_deg):
    """One step as the decoder would give it, from a yaw and a pitch for each component."""
    offsets, scales = np.transpose(offsets_deg) / OFFSET_UNIT_DEG, np.transpose(scales_deg) / SCALE_UNIT_DEG
    return np.r_[np.log(weights), offsets.ravel(), np.log(scales).ravel()].astype(np.float32)


def draw(pose_deg, weights, offsets_deg, scales_deg, count):
    rng = np.random.default_rng(0)
    chosen = rng.choice(len(weights), count, p=weights)
    poses = pose_deg + np.array(offsets_deg)[chosen] + np.array(scales_deg)[chosen] * rng.logistic(size=(count, 2))
    return np.stack([poses[:, 0], poses[:, 1].clip(-90, 90)], -1)
