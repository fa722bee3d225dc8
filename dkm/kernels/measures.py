"""The loops behind the internal measures: spreads of clusters, and silhouettes (Rousseeuw 1987)."""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Ints2, Longs, Longs2, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import Vector, load, magnitude, splat, sqrt, store, total
from dkm.kernels.rows import RUN, STEP, Rows, fetch, square, weight
from dkm.kernels.totals import TALLY, credit, tally

EUCLIDEAN, COSINE, MANHATTAN = range(3)  # as in params.METRICS
TILE = 2 * STEP  # points whose distances are taken side by side


@kernel
def add_spreads(
    rows: Rows,
    means: Doubles2,
    axes: Doubles2,
    labels: Ints,
    square_ruler: Doubles2,
    distance_ruler: Doubles2,
    tallies: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """Tally by cluster: squared distances from its mean, their parts along its axis, and the distances."""
    for first, last in claims(turn, len(labels), RUN):
        for row in range(first, last):
            fetch(rows, row, point)
            label, mass = labels[row], weight(rows, row)
            squares = products = splat(0.0, STEP)
            for f in range(0, len(point), STEP):
                offset = load(point, f, STEP) - load(means, (label, f), STEP)
                squares += offset * offset
                products += offset * load(axes, (label, f), STEP)
            error, along = total(squares), total(products)
            credit(tallies, label, 0, tally(error * mass, square_ruler))
            credit(tallies, label, TALLY, tally(along * along * mass, square_ruler))
            credit(tallies, label, 2 * TALLY, tally(np.sqrt(error) * mass, distance_ruler))


@inline
def _distances(tile: Doubles2, point: Doubles, metric: int) -> Vector:
    sums = splat(0.0, TILE)
    for f in range(len(tile)):
        difference = load(tile, (f, 0), TILE) - point[f]
        sums += magnitude(difference) if metric == MANHATTAN else difference * difference
    return sqrt(sums) if metric == EUCLIDEAN else sums  # between unit vectors, twice the cosine distance


@inline
def _silhouette(within: float, between: float) -> float:
    return (between - within) / max(within, between) if 0 < max(within, between) < np.inf else 0.0


@kernel
def find_silhouettes(
    points: Doubles2,
    weights: Doubles,
    selves: Doubles,
    clusters: Ints2,
    edges: Longs,
    masses: Doubles,
    metric: int,
    offset: int,
    silhouettes: Doubles2,
    tile: Doubles2,
    sums: Doubles2,
    turn: Longs,
) -> None:
    """The silhouettes of the points from `offset` on, in several clusterings that share the distances.

    Clustering c numbers its clusters from edges[c]. `selves` is the part of a point's weight that stands for
    the point itself, and not for repeats of it.
    """
    for first, last in claims(turn, len(silhouettes), TILE):
        for row in range(first, last):
            for f in range(len(tile)):
                tile[f, row - first] = points[offset + row, f]
        for cluster in range(len(sums)):
            store(sums, (cluster, 0), splat(0.0, TILE))
        for other in range(len(points)):
            distances = _distances(tile, points[other], metric) * weights[other]
            for c in range(clusters.shape[1]):
                line = clusters[other, c]
                store(sums, (line, 0), load(sums, (line, 0), TILE) + distances)
        for row in range(first, last):
            for c in range(clusters.shape[1]):
                own, between = clusters[offset + row, c], np.inf
                for cluster in range(edges[c], edges[c + 1]):
                    if cluster != own and masses[cluster] > 0:
                        between = min(between, sums[cluster, row - first] / masses[cluster])
                others = masses[own] - selves[offset + row]
                silhouettes[row, c] = (
                    _silhouette(sums[own, row - first] / others, between) if others > 0 else 0.0
                )


@kernel
def find_centre_silhouettes(
    rows: Rows, means: Doubles2, labels: Ints, silhouettes: Doubles, point: Doubles, turn: Longs
) -> None:
    """The simplified silhouette, in which a cluster's mean stands for its rows."""
    for first, last in claims(turn, len(labels), RUN):
        for row in range(first, last):
            fetch(rows, row, point)
            within, between = square(point, means, labels[row]), np.inf
            for cluster in range(len(means)):
                if cluster != labels[row]:
                    between = min(between, square(point, means, cluster))
            if not rows.unit_length:
                within, between = np.sqrt(within), np.sqrt(between)
            silhouettes[row] = _silhouette(within, between)
