"""Lloyd's iteration over ranks (Dhillon & Modha): label the rows, sum the totals, divide."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dkm.passes.assign import Assignment
from dkm.passes.local import LocalPoints, squares_between
from dkm.passes.points import Points
from dkm.shard import ArrayShard


class Step(NamedTuple):
    centres: np.ndarray  # the new ones
    masses: np.ndarray
    shifts: np.ndarray  # how far each centre moved, squared
    assignment: Assignment  # to the old centres, until the next step
    totals: np.ndarray  # of this rank


def iterate(points: Points, centres: np.ndarray, refill: bool = True, momentum: float = 0) -> Iterator[Step]:
    """Steps without end. With `refill`, an empty cluster takes the row that lies farthest from its centre.

    With `momentum` the centres overshoot the means by that share of their last move, to cross plateaus.
    That is for the search's short runs.
    """
    assignment = Assignment(points.local, centres, points.ledger, lasting=not momentum)
    before, beyond = centres, 0.0
    while True:
        totals = assignment.update(centres)
        means, masses = points.means(totals, centres)
        if refill and not masses.all():
            donations = _donations(points, centres, assignment.labels, np.flatnonzero(masses == 0))
            means, masses = points.means(totals + donations, centres)
        means = points.as_centres(means)
        shifts = squares_between(means, before)
        if not shifts.any():
            means = before  # the very centres, by which the assignment knows that it is current
        yield Step(means, masses, shifts, assignment, totals)
        centres = points.as_centres(means + beyond * (means - before)) if beyond else means
        before, beyond = means, momentum


def _donations(points: Points, centres: np.ndarray, labels: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """The change in this rank's totals when the farthest rows of all ranks go to the empty clusters."""
    local, squares = points.local, points.local.shard.per_row(np.float64)
    points.errors(centres, labels, squares)
    far, rows = np.empty(0), np.empty(0, np.int64)
    for span, piece in local.pieces():
        eligible = squares[span] > (far[-1] if len(far) == len(empty) else 0)
        new = span.start + np.flatnonzero(eligible & (piece.weights > 0) if len(piece.weights) else eligible)
        far, rows = _farthest(np.r_[far, squares[new]], np.r_[rows, new], len(empty))
    offers = points.comm.allgather((far, rows + points.first))
    far, rows = map(np.concatenate, zip(*offers, strict=True))
    _, rows = _farthest(far, rows, len(empty))
    own = np.flatnonzero(points.holds(rows))
    own = own[np.argsort(rows[own])]
    rows = rows[own] - points.first
    frame = points.normalization
    donors = LocalPoints(ArrayShard(*local.pick(rows)), frame.anchor, frame.scale, local.angular, 1)
    gains = donors.totals(points.ledger, empty[own].astype(np.int32), len(centres))
    return gains - donors.totals(points.ledger, labels[rows], len(centres))


def _farthest(squares: np.ndarray, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((rows, -squares))[:count]
    return squares[order], rows[order]


class Tolerance:
    """scikit-learn's rule: the centres have settled when they move by at most tol times the mean variance."""

    def __init__(self, points: Points, tol: float) -> None:
        self._points, self._tol = points, tol / points.local.features
        self._limit: float | None = None

    def met(self, shift: float, totals: np.ndarray) -> bool:
        """`totals` are this rank's, under any labels. They spare one pass for the mean."""
        if shift == 0 or shift > self._tol * np.sum(self._points.reach**2):
            return shift == 0
        if self._limit is None:
            mean, mass = self._points.means(totals.sum(axis=0, keepdims=True))
            self._limit = self._tol * self._points.errors(mean)[0][0] / mass[0]
        return bool(shift <= self._limit)
