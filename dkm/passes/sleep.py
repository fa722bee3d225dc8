"""Letting rows sleep through passes over the grid (after Hamerly 2010).

A row keeps its label until the centres have moved by its lead: how much nearer its own is than the next. A
clock adds up how far they move, and each row has an alarm at which it must be labelled again.
"""

import math

import numpy as np

from dkm.passes.local import LocalPoints, distances_between, squares_between

_LATEST = 2**30  # so that an alarm fits int32


class Alarms:
    """In the steps of one grid."""

    def __init__(self, rows: int) -> None:
        self.times, self.now = np.empty(rows, np.int32), 0
        self._centres: np.ndarray | None = None

    def wake(self, centres: np.ndarray, steps: float, most: float) -> np.ndarray | None:
        """The rows to label by these centres. None for all of them, if the share is about `most` or more."""
        before, self._centres = self._centres, centres
        squares = [math.inf] if before is None else sorted(squares_between(centres, before).tolist())
        drift = steps * sum(map(math.sqrt, squares[-2:]))
        if self.now + drift < _LATEST:
            self.now += int(drift) + 1
            some = self.times[:: len(self.times) // 199 + 1]
            if np.count_nonzero(some <= self.now) < most * len(some):
                return np.flatnonzero(self.times <= self.now)
        self.now = 0
        return None


def settles_at_once(local: LocalPoints, centres: np.ndarray) -> bool:
    """Whether two steps on a sample leave nearly all its rows with a wide lead, so that they will sleep."""
    points = local.points(local.sample(128))
    for _ in range(2):
        labels, centres = distances_between(points, centres, 1).argmin(axis=1), centres.copy()
        for label in np.unique(labels):
            centres[label] = points[labels == label].mean(axis=0)
    nearest, second = np.sort(distances_between(points, centres, 1), axis=1)[:, :2].T
    return bool(np.mean(second > 1.4 * nearest) > 0.9)
