"""Giving each row a home: the nearest of a few hubs."""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import on_stack
from dkm.kernels.rows import Rows, fetch_before, square

MOST_HUBS = 32


class Hubs(NamedTuple):
    points: Doubles2
    limits: Doubles  # a row whose square is not under this gets no home, but the number after the last hub's


@kernel
def find_homes(
    rows: Rows, hubs: Hubs, homes: Ints, reach: Doubles, gaps: Doubles2, point: Doubles, turn: Longs
) -> None:
    """Also, by home: the greatest square to it, and the least by which that to each hub exceeds it."""
    squares, count = on_stack(np.float64, MOST_HUBS), len(hubs.points)
    for first, last in claims(turn, len(homes), 256):
        for row in range(first, last):
            fetch_before(rows, row, point, row + rows.ahead)
            home, homes[row] = 0, count
            for hub in range(count):
                squares[hub] = square(point, hubs.points, hub)
                home = hub if squares[hub] < squares[home] else home
            if squares[home] < hubs.limits[home]:
                homes[row], reach[home] = home, max(reach[home], squares[home])
                for hub in range(count):
                    gaps[home, hub] = min(gaps[home, hub], squares[hub] - squares[home])
