"""Labelling the rows and setting the outliers among them aside. Every method here is collective."""

import math
import sys
from functools import cached_property

import numpy as np

from dkm.kernels import team
from dkm.kernels.trimming import BINS, Chase, add_far_points, fill_bins, find_central_rows, find_own_squares
from dkm.passes import exact
from dkm.passes.assign import Assignment
from dkm.passes.local import add_up, squares_between
from dkm.passes.points import Points

_RUN = 4096  # rows that a thread claims at a time
_NEAR = 1 << 50  # codes: a quarter of an octave
_LARGEST = sys.float_info.max


class Cutoff:
    """The least value that at most a share of all weight exceeds, found exactly by narrowing histograms.

    The bits of a float that is not negative, read as an integer, rise with its value.
    """

    def __init__(self, points: Points, share: float) -> None:
        self._points, self._share = points, share
        self._unit = math.ldexp(1, exact.digit_bits(points.count) - math.frexp(points.weight_range[1])[1])
        self._allowed = self._last = 0

    def of(self, values: np.ndarray) -> float:
        codes, top = values.view(np.int64), int(np.float64(_LARGEST).view(np.int64))
        # From one call to the next the cutoff moves little, so most rows need no bin.
        low = max(0, self._last - _NEAR)
        bins = self._bins(codes, low, top, 2 * _NEAR - 1 if low else top)
        if low and bins[0].sum() <= self._allowed:
            low, bins = 0, self._bins(codes, 0, top, top)
        if not low:  # a share of 0.29 is a shade less in binary, but of 100 rows it means 29
            self._allowed = int(int(bins[0].sum()) * self._share * (1 + 1e-15))
        allowed = self._allowed
        while True:
            from_top = bins[0][::-1].cumsum()
            place = BINS - 1 - int(np.searchsorted(from_top, allowed, "right"))
            allowed -= int(bins[0][place + 1 :].sum())
            least, high = self._points.comm.max(np.array([-bins[1][place], bins[2][place]])).tolist()
            if high == -least:
                self._last = high
                return float(np.int64(high).view(np.float64))
            bins = self._bins(codes, -least, high, high + least)

    def _bins(
        self, codes: np.ndarray, low: int, high: int, span: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weight of all ranks in each bin, and this rank's least and greatest code. They cover `span`."""
        local, shift = self._points.local, (span // BINS).bit_length()
        empty = np.tile(np.array([0, high, low]), (BINS, 1))
        workers = [
            (empty.copy(), np.empty(_RUN, np.int32)) for _ in range(team.worth(local.threads, local.rows))
        ]
        for part, rows in local.blocks():
            team.run(fill_bins, (codes[part], rows.weights, self._unit, low, high, shift), workers)
        weights, least, greatest = np.array([worker[0] for worker in workers]).transpose(2, 0, 1)
        return self._points.comm.sum(weights.sum(axis=0)), least.min(axis=0), greatest.max(axis=0)


class Trimming:
    """Outliers are the farthest `share` of all weight, or with no share the farthest row of each cluster."""

    def __init__(self, points: Points, share: float | None) -> None:
        self._points, self._local = points, points.local
        self._cutoff = None if share is None else Cutoff(points, share)
        self.squares = points.local.shard.per_row(np.float64)
        self._reach = _LARGEST  # the greatest square of a row that is no outlier
        self._chase: Chase | None = None

    def means(self, assignment: Assignment, centres: np.ndarray) -> np.ndarray:
        """Label the rows, set the outliers aside, and return the mean of each cluster's rest."""
        totals, labels = assignment.update(centres), assignment.labels
        self.mark(centres, labels)
        beyond, ledger = math.nextafter(self._reach, math.inf), self._points.ledger
        workers = [(team.aligned(totals.shape, np.int64), *room) for room in self._rooms()]
        for span, rows in self._local.blocks():
            team.run(add_far_points, (rows, labels[span], self.squares[span], beyond, ledger), workers)
        return self._points.as_centres(self._points.means(totals - add_up(workers), centres)[0])

    def mark(self, centres: np.ndarray, labels: np.ndarray) -> None:
        rooms = [room[:1] for room in self._rooms()]
        for span, rows in self._local.blocks():
            team.run(find_own_squares, (rows, centres, labels[span], self.squares[span]), rooms)
        if self._cutoff:
            self._reach = self._cutoff.of(self.squares)
        else:
            self._banish_farthest(labels, len(centres))

    def outliers(self, span: slice) -> np.ndarray:
        return self.squares[span] > self._reach

    def central_rows(self, labels: np.ndarray, means: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The global number of the member nearest to each mean, outliers apart; -1 if there is none.

        `gaps` are the squares from each mean to its centre if that is a member, and otherwise infinite.
        """
        k, (owners, floors) = len(means), self._last_measured
        travelled = np.zeros(k)
        if self._chase:
            travelled = self._chase.travelled + np.sqrt(squares_between(means, self._chase.means))
        # To beat the centre, a row must lie within the gap of the mean, and so within two of the centre.
        reaches = np.minimum(4.001 * gaps, self._reach)
        limits = (travelled + np.sqrt(gaps)) * (1 + 1e-9) + 1e-150  # the margins cover rounding and underflow
        self._chase = Chase(means, reaches, travelled, limits)
        workers = [(np.full(k, np.inf), np.full(k, -1), *room) for room in self._rooms()]
        for span, rows in self._local.blocks():
            own = labels[span], self.squares[span], owners[span], floors[span]
            team.run(find_central_rows, (rows, self._points.first + span.start, *own, self._chase), workers)
        return self._first_of_least(*(np.array([worker[part] for worker in workers]) for part in (0, 1)))

    @cached_property
    def _last_measured(self) -> tuple[np.ndarray, np.ndarray]:
        return self._local.shard.per_row(np.int32), self._local.shard.per_row(np.float64)

    def farthest_kept_row(self) -> int:
        """Its global number; -1 if every row that is no outlier lies on a centre."""
        least, number = np.inf, -1
        for span, rows in self._local.pieces():
            squares = np.where(self.outliers(span), 0, self.squares[span])
            squares *= rows.weights > 0 if len(rows.weights) else 1
            if -squares.max() < min(least, 0):
                least, number = -squares.max(), self._points.first + span.start + int(squares.argmax())
        return int(self._first_of_least(np.array([[least]]), np.array([[number]]))[0])

    def cost(self, centres: np.ndarray, labels: np.ndarray) -> tuple[float, int]:
        """The inertia of the rows that are no outliers, and the number of the others."""
        apart = self._local.shard.per_row(np.int32)
        for span, _ in self._local.pieces():
            apart[span] = np.where(self.outliers(span), len(centres), labels[span])
        errors, sizes = self._points.errors(np.concatenate([centres, centres[:1]]), apart)
        return float(errors[:-1].sum()), int(sizes[-1])

    def _banish_farthest(self, labels: np.ndarray, k: int) -> None:
        """Give each cluster's farthest row an infinite square, unless it lies on the centre or is alone."""
        least, numbers, sizes = np.full(k, np.inf), np.full(k, -1), np.zeros(k, np.int64)
        for span, rows in self._local.pieces():
            own = span.start + (
                np.flatnonzero(rows.weights) if len(rows.weights) else np.arange(len(rows.raw))
            )
            clusters, nearness, before = labels[own], -self.squares[own], least.copy()
            sizes += np.bincount(clusters, minlength=k)
            np.minimum.at(least, clusters, nearness)
            farthest = own[(nearness == least[clusters]) & (nearness < np.minimum(before[clusters], 0))]
            found, first = np.unique(labels[farthest], return_index=True)
            numbers[found] = self._points.first + farthest[first]
        numbers = self._first_of_least(least[None], numbers[None])[self._points.comm.sum(sizes) > 1]
        self.squares[numbers[self._points.holds(numbers)] - self._points.first] = np.inf

    def _first_of_least(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For each column, over all lines of all ranks: the lowest of the numbers with the least value."""
        comm, none = self._points.comm, self._points.count
        least = -comm.max(-values.min(axis=0))
        first = -comm.max(-np.where((values == least) & (numbers >= 0), numbers, none).min(axis=0))
        return np.where(first == none, -1, first)

    def _rooms(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self._local.room(), np.empty(_RUN, np.int32)) for _ in range(self._local.sweep_threads())]
