"""The oracle for tile geometry: cast a ray through each of many points of the viewport."""

import numpy as np
from scipy.spatial.transform import Rotation

from tilehalo.geometry.sphere import to_angles


def tile_at(direction, columns, rows, projection="equirect"):
    if projection == "equirect":
        yaw, pitch = to_angles(direction).T
        face, across, down = 0, (yaw + 180) / 360 % 1, (90 - pitch) / 180
    else:
        x, y, z = direction.T
        faces = np.array([(y, -x, -z), (-y, x, -z), (z, y, x), (-z, y, -x), (x, y, -z), (-x, -y, -z)])
        face = faces[:, 0].argmax(0)
        depth, *place = faces[face, :, np.arange(len(x))].T
        place = place / depth
        across, down = ((np.arctan(place) * 4 / np.pi if projection == "eac" else place) + 1) / 2
    column, row = np.minimum(across * columns, columns - 1).astype(int), np.minimum(down * rows, rows - 1).astype(int)
    return (face * rows + row) * columns + column


def _hits(yaw_deg, pitch_deg, columns, rows, fov_deg, projection, side):
    right, up = np.meshgrid(*(side * np.tan(np.radians(extent) / 2) for extent in fov_deg))
    screen = np.stack([np.ones(right.size), right.ravel(), up.ravel()], -1)
    direction = screen @ Rotation.from_euler("ZY", [yaw_deg, -pitch_deg], degrees=True).as_matrix().T
    tiles = rows * columns * (1 if projection == "equirect" else 6)
    return np.bincount(tile_at(direction, columns, rows, projection), minlength=tiles)


def cast(yaw_deg, pitch_deg, columns, rows, fov_deg, rays=200, projection="equirect"):
    """Whether each tile is touched."""
    return _hits(yaw_deg, pitch_deg, columns, rows, fov_deg, projection, np.linspace(-1, 1, rays)) > 0


def cast_shares(yaw_deg, pitch_deg, columns, rows, fov_deg, rays=200, projection="equirect"):
    """The share of the pixels in each tile."""
    pixels = (np.arange(rays) + 0.5) * 2 / rays - 1
    return _hits(yaw_deg, pitch_deg, columns, rows, fov_deg, projection, pixels) / rays**2
