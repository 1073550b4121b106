"""How each projection lays tiles on the sphere.

A picture is one face, or the six of a cube. In every projection the pixels above one another on a face lie along
a line, `foot + height * up`, and rows of tiles are cut at the same heights on every line.
"""

from typing import Literal, NamedTuple

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints

Projection = Literal["equirect", "cubemap", "eac"]

_AHEAD, _RIGHT, _UP = np.eye(3)
_CUBE = np.array(
    [  # where each face lies, and where its own right and up point, as in the cubemap of FFmpeg's v360
        (_RIGHT, -_AHEAD, _UP),
        (-_RIGHT, _AHEAD, _UP),
        (_UP, _RIGHT, -_AHEAD),
        (-_UP, _RIGHT, _AHEAD),
        (_AHEAD, _RIGHT, _UP),
        (-_AHEAD, -_RIGHT, _UP),
    ]
)
_POLE_DEG = 90 - 1e-3
"""Just short of the pole, whose height is infinite."""


class Layout(NamedTuple):
    """Tiles are numbered face by face, and row by row from each face's top left."""

    columns: int
    rows: int
    projection: Projection = "equirect"

    @property
    def faces(self) -> int:
        return 1 if self.projection == "equirect" else len(_CUBE)

    @property
    def tiles(self) -> int:
        return self.faces * self.rows * self.columns

    @property
    def column_deg(self) -> float:
        """A column's mean width."""
        return (360 if self.projection == "equirect" else 90) / self.columns

    def ups(self) -> Floats:
        """(faces, 3)"""
        return _UP[None] if self.projection == "equirect" else _CUBE[:, 2]

    def feet(self, across: Floats) -> Floats:
        """(len(across), faces, columns, 3): the lines that lie `across` each column, from 0 to 1."""
        place = ((np.arange(self.columns) + across[:, None]) * 2 / self.columns - 1)[:, None, :, None]
        if self.projection == "equirect":
            feet: Floats = np.cos(np.pi * place) * _AHEAD + np.sin(np.pi * place) * _RIGHT
        else:
            feet = _CUBE[:, None, 0] + self._on_cube(place) * _CUBE[:, None, 1]
        return feet

    def heights(self) -> Floats:
        """(rows + 1,): the rows' edges, from the top down."""
        place = np.linspace(1, -1, self.rows + 1)
        if self.projection == "equirect":
            heights: Floats = np.tan(np.radians((90 * place).clip(-_POLE_DEG, _POLE_DEG)))
        else:
            heights = self._on_cube(place)
        return heights

    def _on_cube(self, place: Floats) -> Floats:
        """From a place in a face's picture to the place on the cube's face, both from -1 to 1."""
        if self.projection == "eac":
            place = np.tan(np.pi / 4 * place)
        return place

    def rings(self) -> Ints:
        """(turns, rings): the tiles that take each other's places as the sphere turns right in equal steps.

        Every tile is in one ring. One that is centred on a pole fills a ring by itself.
        """
        number: Ints = np.arange(self.tiles).reshape(self.faces, self.rows, self.columns)
        if self.projection == "equirect":
            return number.reshape(self.rows, self.columns).T
        right, left, up, down, front, back = number
        if self.rows == self.columns:
            turns, onto = 4, np.ravel([back, front, np.rot90(up, -1), np.rot90(down), right, left])
        else:
            turns, onto = 2, np.ravel([left, right, np.rot90(up, 2), np.rot90(down, 2), back, front])
        turned = [number.ravel()]
        while len(turned) < turns:
            turned.append(onto[turned[-1]])
        rings: Ints = np.array(turned)[:, np.min(turned, 0) == turned[0]]
        return rings
