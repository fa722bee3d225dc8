"""Samples that stay on their ranks, and are the same rows however the data is divided."""

import numpy as np

from dkm.kernels.chance import draw_rows
from dkm.passes import chance
from dkm.passes.assign import nearest
from dkm.passes.points import Points
from dkm.search.moves import Clustering


def uniform_sample(points: Points, size: int, key: int) -> Points:
    """`size` rows that keep their weights."""
    rows = chance.one_per_stratum(key, points.count, size) - points.first
    return points.sample(*points.local.pick(rows[(rows >= 0) & (rows < points.local.rows)]))


def telling_sample(points: Points, rough: Clustering, rough_share: float, size: int, key: int) -> Points:
    """About `size` rows, weighted to stand for all. `rough` clusters a uniform sample of that share.

    Half the chances go by squared distance from the rough centres, so that a few far rows are seen. A
    quarter go evenly to the clusters, as a far row that is itself a rough centre has no distance to show.
    """
    local, k = points.local, len(rough.centres)
    labels, squares = nearest(local, rough.centres), local.shard.per_row(np.float64)
    errors, sizes = points.errors(rough.centres, labels, squares)
    # The range of the weights leaves out zeros, but the pilot's mass shows them.
    is_weighted = points.weight_range != (1, 1) or rough.masses.sum() < 0.99 * rough_share * points.count
    masses = points.masses(local.totals(points.ledger, labels, k)) if is_weighted else sizes
    inertia = errors.sum()
    # Far rows that the rough sample missed must not use up the chances of the others.
    rate = 0.5 * size / (max(min(inertia, rough.inertia / rough_share), inertia * 1e-30) or 1)
    floors = 0.25 * size * (1 / masses.sum() + 1 / (k * np.maximum(masses, 1e-200)))
    chosen, weights = [np.empty(0, np.int64)], [np.empty(0)]
    for span, rows in local.blocks():
        first, positions, new_weights = points.first + span.start, labels[span], squares[span]
        count = draw_rows(key, first, new_weights, positions, rows.weights, rate, floors)
        chosen.append(positions[:count] + np.int64(span.start))
        weights.append(new_weights[:count].copy())
    local.make_room_for_sample(sum(map(len, chosen)))
    return points.sample(local.pick(np.concatenate(chosen))[0], np.concatenate(weights))
