"""Labelling the rows and setting the outliers among them aside. Every method here is collective."""

from functools import cached_property

import numpy as np

from dkm.kernels import team
from dkm.kernels.trimming import OUTLIER, Chase, Leaders, Sketch, find_central_rows, find_keys, set_aside
from dkm.passes import exact
from dkm.passes.assign import Assignment
from dkm.passes.local import add_up, squares_between
from dkm.passes.points import Points
from dkm.search.cutoff import INFINITE, Cutoff, blurred, part, rooms


class Trimming:
    """Outliers are the farthest `share` of all weight, or with no share the farthest row of each cluster."""

    def __init__(self, points: Points, share: float | None) -> None:
        self._points, self._local = points, points.local
        self._cutoff = None if share is None else Cutoff(points, share)
        self._keys = points.local.shard.per_row(np.int32)
        self._rooms = rooms(points.local, points.local.width / 4 + 2)
        self._sketch: Sketch  # of the last marking
        self._edge = 0  # the greatest key of a row that is no outlier
        self._chase: Chase | None = None

    def means(self, assignment: Assignment, centres: np.ndarray) -> np.ndarray:
        """Label the rows, set the outliers aside, and return the mean of each cluster's rest."""
        blur = assignment.sketch(centres, self._keys)
        kept = assignment.update(centres) - self.mark(centres, assignment.labels, blur)
        return self._points.as_centres(self._points.means(kept, centres)[0])

    def mark(self, centres: np.ndarray, labels: np.ndarray, blur: float | None = None) -> np.ndarray:
        """Find the outliers, and return this rank's totals of them. With a `blur`, the keys are written."""
        local, ledger = self._local, self._points.ledger
        greatest = float(self._points.comm.max(np.array([blur or 0.0]))[0])
        self._sketch = sketch = Sketch(self._keys, labels, centres, greatest)
        if blur is None:
            points = [(local.room(),) for _ in range(local.sweep_threads())]
            for span, rows in local.blocks():
                team.run(find_keys, (rows, part(sketch, span)), points)
        cutoff = self._cutoff.of_squares(sketch) if self._cutoff else INFINITE
        if not self._cutoff:
            self._banish_farthest(labels, len(centres))
        lowest, self._edge = (code >> 32 for code in blurred(cutoff, cutoff, greatest))
        shape = len(centres), exact.line_length(ledger)
        workers = [(team.aligned(shape, np.int64), *room) for room in self._rooms]
        for span, rows in local.blocks():
            team.run(set_aside, (rows, part(sketch, span), lowest, self._edge, cutoff, ledger), workers)
        return add_up(workers)

    def outliers(self, span: slice) -> np.ndarray:
        return self._keys[span] > self._edge

    def central_rows(self, means: np.ndarray, holders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The global number and the point of the member nearest to each mean, outliers apart; or -1 and 0.

        `holders` are the numbers of the rows that are the present centres, or -1.
        """
        k, threads = len(means), len(self._rooms)
        last = self._chase or Chase(means, np.zeros(k), holders)
        self._chase = Chase(means, last.travelled + np.sqrt(squares_between(means, last.means)), holders)
        squares, numbers = np.empty((threads, k)), np.empty((threads, k), np.int64)
        squares[:], numbers[:] = np.inf, -1
        points, limits = np.zeros((threads, *means.shape)), np.empty((threads, k, 3), np.int32)
        limits[:] = 0, self._edge, OUTLIER
        workers = [
            (Leaders(squares[i], numbers[i], points[i], limits[i]), *self._rooms[i]) for i in range(threads)
        ]
        for span, rows in self._local.blocks():
            own = part(self._sketch, span), self._past[span]
            team.run(find_central_rows, (rows, self._points.first + span.start, *own, self._chase), workers)
        if threads == self._points.comm.size == 1:
            return numbers[0], points[0]
        central = self._first_of_least(squares, numbers)
        # Only one thread of one rank has each, so a sum of bits delivers it.
        bits = (points.view(np.int64) * (numbers == central)[..., None]).sum(axis=0)
        return central, self._points.comm.sum(bits).view(np.float64)

    @cached_property
    def _past(self) -> np.ndarray:
        return self._local.shard.per_row(np.int32, 2)

    def _squares(self) -> np.ndarray:
        squares = self._local.shard.per_row(np.float64)
        self._points.errors(self._sketch.centres, self._sketch.labels, squares)
        return squares

    def farthest_kept_row(self) -> int:
        """Its global number; -1 if every row that is no outlier lies on a centre."""
        least, number, all_squares = np.inf, -1, self._squares()
        for span, rows in self._local.pieces():
            squares = np.where(self.outliers(span), 0, all_squares[span])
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
        """Mark each cluster's farthest row, unless it lies on the centre or is alone."""
        least, numbers, sizes = np.full(k, np.inf), np.full(k, -1), np.zeros(k, np.int64)
        squares = self._squares()
        for span, rows in self._local.pieces():
            own = span.start + (
                np.flatnonzero(rows.weights) if len(rows.weights) else np.arange(len(rows.raw))
            )
            clusters, nearness, before = labels[own], -squares[own], least.copy()
            sizes += np.bincount(clusters, minlength=k)
            np.minimum.at(least, clusters, nearness)
            farthest = own[(nearness == least[clusters]) & (nearness < np.minimum(before[clusters], 0))]
            found, first = np.unique(labels[farthest], return_index=True)
            numbers[found] = self._points.first + farthest[first]
        numbers = self._first_of_least(least[None], numbers[None])[self._points.comm.sum(sizes) > 1]
        self._keys[numbers[self._points.holds(numbers)] - self._points.first] = OUTLIER

    def _first_of_least(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For each column, over all lines of all ranks: the lowest of the numbers with the least value."""
        comm = self._points.comm
        least = -comm.max(-values.min(axis=0))
        return -comm.max(-np.where(values == least, numbers, self._points.count).min(axis=0))
