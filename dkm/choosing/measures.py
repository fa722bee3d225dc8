"""How well clusters stand apart, judged without classes. Everything here is collective.

As in scikit-learn, a measure depends on the labels alone, and not on the centres that gave them.
A measure that has no value, as for one cluster, is NaN.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dkm.kernels import team
from dkm.kernels.measures import TILE, add_spreads, find_centre_silhouettes, find_silhouettes
from dkm.kernels.totals import TALLY
from dkm.model import Fit
from dkm.params import METRICS
from dkm.passes import chance, exact
from dkm.passes.local import squares_between
from dkm.passes.points import Points

# The silhouette takes time in the square of its rows, and its centre-based form in proportion.
_EXACT_ROWS, _SAMPLE_ROWS, _ROWS_PER_CLUSTER, _MOST_ROWS = 12_000, 5_000, 20, 40_000
_CENTRE_BASED_ROWS = 100_000
# A cluster of fewer rows has no standard deviation to speak of. Such may hold a few strays, but no more.
_FEWEST_ROWS, _STRAY_SHARE = 5, 0.02


class Spread(NamedTuple):
    """Of each cluster that has weight."""

    used: np.ndarray  # their numbers
    means: np.ndarray
    masses: np.ndarray
    rows: np.ndarray
    errors: np.ndarray  # the sum of squared distances from the mean
    distances: np.ndarray  # the sum of distances
    neighbours: np.ndarray  # the cluster with the nearest mean
    facing: np.ndarray  # the part of the error that lies along the line to that neighbour


def spread(points: Points, labels: np.ndarray, k: int, totals: np.ndarray | None = None) -> Spread:
    """Rows with the label k are left out. This rank's `totals`, if they are at hand, spare a pass."""
    means, masses = points.means(
        points.local.totals(points.ledger, labels, k + 1) if totals is None else totals
    )
    used, axes = np.flatnonzero(masses[:k]), np.zeros_like(means)
    neighbours = np.array([gaps.argmin() for gaps in _gaps(means[used])])
    lengths = np.sqrt(squares_between(means[used][neighbours], means[used]))
    axes[used] = (means[used][neighbours] - means[used]) / np.where(lengths > 0, lengths, 1)[:, None]

    farthest, heaviest = 8 * np.sum(points.reach * points.reach), points.weight_range[1]
    of_squares, of_distances = (
        exact.ruler(x * heaviest, points.count) for x in (farthest, math.sqrt(farthest))
    )
    tallies = points.local.sweep(
        add_spreads,
        (len(means), 3 * TALLY),
        lambda span, rows: (rows, means, axes, labels[span], of_squares, of_distances),
    )
    parts = np.hsplit(points.comm.sum(tallies)[used], 3)
    errors, facing, distances = map(exact.read_tallies, parts, (of_squares, of_squares, of_distances))
    rows = masses[used] if _weights_count_rows(points) else parts[0][:, -1].astype(np.float64)
    return Spread(used, means[used], masses[used], rows, errors, distances, neighbours, facing)


def _gaps(means: np.ndarray) -> Iterator[np.ndarray]:
    """The distances from each mean to the others, and infinity for itself."""
    for own, mean in enumerate(means):
        gaps = np.sqrt(squares_between(means, np.tile(mean, (len(means), 1))))
        gaps[own] = np.inf
        yield gaps


def scores(points: Points, spread: Spread) -> dict[str, float]:
    return {
        "calinski_harabasz": calinski_harabasz(points, spread),
        "davies_bouldin": davies_bouldin(spread),
        "separation": separation(spread),
    }


def of_fit(points: Points, fit: Fit) -> tuple[Spread, dict[str, float]]:
    """Rows set aside as outliers count in every measure but the separation, whose gaps they would fill."""
    k = len(fit.sizes)
    whole = spread(points, fit.labels, k)
    found = scores(points, whole)
    if "outliers" in fit.per_row:
        labels = points.local.shard.per_row(np.int32)
        for span, _ in points.local.blocks():
            labels[span] = np.where(fit.per_row["outliers"][span], k, fit.labels[span])
        found["separation"] = separation(spread(points, labels, k))
    return whole, found


def calinski_harabasz(points: Points, spread: Spread) -> float:
    """The variance between clusters over that within them. Higher is better."""
    k, within = len(spread.used), math.fsum(spread.errors)
    if k == 1 or within == 0:
        return math.nan
    between = math.fsum(spread.masses * squares_between(spread.means, points.mean.repeat(k, axis=0)))
    return between / within * (math.fsum(spread.rows) - k) / (k - 1)


def davies_bouldin(spread: Spread) -> float:
    """The mean over clusters of the worst ratio of two radii to their means' gap. Lower is better."""
    k, radii = len(spread.used), spread.distances / spread.masses
    worst = (
        np.max((radius + radii) / np.where(gaps > 0, gaps, np.inf))
        for radius, gaps in zip(radii, _gaps(spread.means), strict=True)
    )
    return math.fsum(worst) / k if k > 1 else math.nan


def separation(spread: Spread) -> float:
    """The least gap from a cluster's mean to its neighbour's, in its standard deviations that way.

    In any number of features it is 2.6 for the halves of one bell, and 3.5 for those of an even spread.
    """
    tiny = spread.rows < _FEWEST_ROWS
    if len(spread.used) == 1 or math.fsum(spread.rows[tiny]) > _STRAY_SHARE * math.fsum(spread.rows):
        return math.nan
    # With many features and few rows, chance alone sets means far apart, and k-means seeks such gaps out.
    chance_part = 2 * spread.errors / spread.masses / np.maximum(spread.rows - 1, 1)
    squares = squares_between(spread.means[spread.neighbours], spread.means)
    squares = np.maximum(squares - chance_part - chance_part[spread.neighbours], 0)
    variances = np.where(tiny, 0, spread.facing / spread.masses)
    return math.sqrt(
        np.divide(squares, variances, out=np.full(len(squares), np.inf), where=variances > 0).min()
    )


class Silhouette:
    """The mean silhouette of several clusterings of the same points, all on the same rows. Higher is better.

    Those are all rows if they are few, and else a sample. Where rows may not move, it is centre-based.
    """

    def __init__(self, points: Points, metric: str, largest_k: int, seed: int) -> None:
        self._points, self._metric = points, METRICS.index(metric)
        self._centre_based = points.private and points.comm.size > 1
        size = _CENTRE_BASED_ROWS if self._centre_based else _SAMPLE_ROWS
        size = max(size, min(_ROWS_PER_CLUSTER * largest_k, _MOST_ROWS))
        self.rows = points.count if points.count <= max(size, _EXACT_ROWS) else size
        self.method = (
            "centre-based" if self._centre_based else "sampled" if self.rows < points.count else "exact"
        )
        numbers = chance.one_per_stratum(chance.key(seed, "silhouette"), points.count, self.rows)
        self._own = numbers[points.holds(numbers)] - points.first
        self._values, self._weights = points.local.pick(self._own)

    def note(self, labels: np.ndarray, spread: Spread) -> np.ndarray:
        """All that `of` needs to know of a clustering: the sample's labels, or the finished value."""
        local, means = self._points.local, spread.means
        # A row in a cluster without weight has none itself, so any number will do for it.
        own = np.searchsorted(spread.used[:-1], labels[self._own]).astype(np.int32)
        if not self._centre_based:
            return np.concatenate(self._points.comm.allgather(own.astype(np.min_scalar_type(len(means)))))
        values = np.empty(len(own))
        rooms = [(local.room(),) for _ in range(team.worth(local.threads, len(own) * means.size))]
        team.run(find_centre_silhouettes, (local.view(self._values), means, own, values), rooms)
        return self._mean(values[:, None], self._weights) if len(means) > 1 else np.full(1, np.nan)

    def of(self, notes: list[np.ndarray]) -> np.ndarray:
        if self._centre_based:
            return np.concatenate(notes)
        local, comm = self._points.local, self._points.comm
        values, weights = map(
            np.concatenate, zip(*comm.allgather((self._values, self._weights)), strict=True)
        )
        points = local.points(local.view(values.astype(np.float64)))
        masses = [np.bincount(labels, weights) for labels in notes]
        edges = np.cumsum([0, *map(len, masses)])
        clusters = (np.column_stack(notes) + edges[:-1]).astype(np.int32)
        selves = np.ones(self.rows) if _weights_count_rows(self._points) else weights

        first, last = (self.rows * rank // comm.size for rank in (comm.rank, comm.rank + 1))
        found = np.empty((last - first, len(notes)))
        threads = team.worth(local.threads, len(found) * self.rows * (local.features + len(notes)) / 8)
        rooms = [
            (team.aligned((local.features, TILE), np.float64), team.aligned((edges[-1], TILE), np.float64))
            for _ in range(threads)
        ]
        shared = points, weights, selves, clusters, edges, np.concatenate(masses), self._metric, first, found
        team.run(find_silhouettes, shared, rooms)
        several = [np.count_nonzero(of_clusters) > 1 for of_clusters in masses]
        return np.where(several, self._mean(found, weights[first:last]), np.nan)

    def _mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each column over all ranks' lines, added as integers so that their order cannot show."""
        heaviest = self._points.comm.max(np.array([weights.max(initial=0.0)]))[0]
        units = weights / (heaviest or 1) * (1 << exact.digit_bits(self.rows))
        terms = np.column_stack([values * units[:, None], units])
        totals = self._points.comm.sum(np.rint(terms).astype(np.int64).sum(axis=0))
        return totals[:-1] / (totals[-1] or np.nan)


def _weights_count_rows(points: Points) -> bool:
    """Weights from 1 up stand for repeated rows. Smaller ones can only be shares."""
    return points.weight_range[0] >= 1
