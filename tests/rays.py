"""The oracle for tile geometry: cast a ray through each of many points of the viewport."""

import numpy as np
from scipy.spatial.transform import Rotation

from tilehalo.geometry.sphere import to_angles


def cast(yaw_deg, pitch_deg, columns, rows, fov_deg, rays=200):
    side = np.linspace(-1, 1, rays)
    right, up = np.meshgrid(*(side * np.tan(np.radians(extent) / 2) for extent in fov_deg))
    screen = np.stack([np.ones(right.size), right.ravel(), up.ravel()], -1)
    yaw, pitch = to_angles(Rotation.from_euler("ZY", [yaw_deg, -pitch_deg], degrees=True).apply(screen)).T
    column, row = (yaw + 180) * columns // 360 % columns, np.minimum((90 - pitch) * rows // 180, rows - 1)
    return np.bincount((row * columns + column).astype(int), minlength=rows * columns) > 0
