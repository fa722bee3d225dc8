"""Moving single rows between small clusters (after Hartigan & Wong 1979).

A row pulls its own mean towards itself, so Lloyd's step can keep it where leaving would lower the error.
"""

import numpy as np

from dkm.passes.local import LocalPoints
from dkm.passes.points import Points
from dkm.search.moves import Clustering

# Every row meets every centre in float64, and in larger clusters one row's pull is too weak to matter.
_MOST_PAIRS, _SMALL_CLUSTER, _ROUNDS = 250_000, 32, 5


def polish(points: Points, best: Clustering) -> np.ndarray:
    """The centres after all rows that would gain alone have moved at once, for as long as the error falls."""
    centres, masses, labels, inertia = best.centres, best.masses, best.labels, best.inertia
    if points.count * len(centres) > _MOST_PAIRS or masses.min() > _SMALL_CLUSTER * points.weight_range[1]:
        return centres
    for _ in range(_ROUNDS):
        labels = cheapest_homes(points.local, centres, masses, labels)
        means, masses = points.means(points.local.totals(points.ledger, labels, len(centres)), centres)
        means = points.as_centres(means)
        if (reached := points.errors(means, labels)[0].sum()) >= inertia:
            break
        centres, inertia = means, reached
    return centres


def cheapest_homes(
    local: LocalPoints, centres: np.ndarray, masses: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """For each row, the cluster to whose error it adds least, if all other rows stay."""
    homes = np.empty(local.rows, np.int32)
    for span, rows in local.pieces():
        weights = rows.weights[:, None] if len(rows.weights) else 1.0
        is_own = labels[span, None] == np.arange(len(centres))
        after = masses + np.where(is_own, -weights, weights)
        pulls = np.divide(masses, after, out=np.zeros(after.shape), where=after > 0)
        homes[span] = (pulls * local.distances(rows, centres) ** 2).argmin(axis=1)
    return homes
