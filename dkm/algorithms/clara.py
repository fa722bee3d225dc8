"""CLARA (Kaufman & Rousseeuw 1990): PAM on samples, each set of medoids scored on all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from dkm import chance, labelling, medoids
from dkm.algorithms.solution import Solution
from dkm.journal import SILENT, Journal
from dkm.kernels.chance import draw_rows
from dkm.local import pad
from dkm.params import Params
from dkm.points import Points
from dkm.starts import random_numbers, require_sharing

SAMPLES = 5


def clara(points: Points, params: Params, journal: Journal) -> Solution:
    require_sharing(points, "clara")
    k, stage, complete = params.k, f"clara {params.k} {params.seed}", partial(medoids.with_cost, points)
    size = 40 + 2 * k if params.as_published else max(4096, min(64 * k, 20_000), 4 * k)
    if points.count <= size:
        centres, found = medoids.choose(
            points, medoids.pool(points, np.arange(points.local.rows)), params, journal
        )
        return Solution(centres, found.history, found.converged, rows=found.medoids, complete=complete)

    best = journal.recall(stage) or {"history": np.empty(0), "rows": np.empty(0, np.int64)}
    distances = points.local.shard.per_row(np.float64)

    def score(centres: np.ndarray) -> float:
        labels = labelling.for_metric(params.metric).nearest(points.local, centres)
        return medoids.cost(points, centres, labels, params.metric, distances)

    latest = score(pad(best["latest"])) if "latest" in best else 0.0
    for number in range(len(best["history"]), min(SAMPLES, params.max_iter)):
        key = abs(chance.key(params.seed, "sample", number))
        if params.as_published:
            sample = _plain_sample(points, size, key, best["rows"])
        else:
            sample = _telling_sample(points, size, key, best["rows"], distances, latest)
        centres, found = medoids.choose(points, sample, replace(params, seed=key, max_iter=10**9), SILENT)
        latest = score(centres)
        if latest < (least := best["history"].min(initial=np.inf)):
            best = best | {"centres": centres, "rows": found.medoids}
        best = best | {"history": np.r_[best["history"], min(latest, least)], "latest": centres}
        journal.keep(stage, **best)
        journal.tick("sampling", number + 1, SAMPLES)
    history = best["history"].tolist()
    return Solution(
        pad(best["centres"]), history, len(history) == SAMPLES, rows=best["rows"], complete=complete
    )


def _plain_sample(points: Points, size: int, key: int, kept: np.ndarray) -> medoids.Pool:
    """The best medoids so far, and random rows up to the size. A row's weight is its chance."""
    drawn = random_numbers(points, size, key)
    numbers = np.unique(np.r_[kept, drawn[~np.isin(drawn, kept)]][:size])
    own = numbers[points.holds(numbers)] - points.first
    return medoids.pool(points, own, np.ones(len(own)))


def _telling_sample(
    points: Points, size: int, key: int, kept: np.ndarray, distances: np.ndarray, cost: float
) -> medoids.Pool:
    """About `size` rows, weighted to stand for all, and the best medoids so far.

    Half the chances go by distance from the latest medoids, so that a small far cluster is seen.
    """
    rate, floors = (0.5 * size / cost if cost else 0.0), np.array([(0.5 if cost else 1) * size / points.mass])
    own, weights = [kept[points.holds(kept)] - points.first], []
    weights.append(np.full(len(own[0]), 1e-9 / floors[0]))  # as candidates, with next to no say
    for span, rows in points.local.pieces():
        positions, new_weights = np.zeros(len(rows.raw), np.int32), distances[span].copy()
        count = draw_rows(key, points.first + span.start, new_weights, positions, rows.weights, rate, floors)
        own.append(positions[:count] + np.int64(span.start))
        weights.append(new_weights[:count].copy())
    chosen, places = np.unique(np.concatenate(own), return_inverse=True)
    return medoids.pool(points, chosen, np.bincount(places, np.concatenate(weights)))
