"""Medoids of rows that lie on many ranks: choosing them among some, and measuring all rows against them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dkm.journal import Journal
from dkm.kernels.chance import draw_rows
from dkm.kernels.medoids import add_distances
from dkm.kernels.totals import TALLY
from dkm.medoids.partitioning import Partition, partition
from dkm.medoids.swapping import Swaps
from dkm.model import Fit
from dkm.params import METRICS, Params
from dkm.passes import exact
from dkm.passes.local import NO_NUMBERS, pad
from dkm.passes.points import Points
from dkm.search.starts import given, random_numbers


class Pool(NamedTuple):
    """Rows that every rank holds."""

    numbers: np.ndarray  # global
    points: np.ndarray  # not padded
    weights: np.ndarray


def pool(points: Points, own: np.ndarray, weights: np.ndarray | None = None) -> Pool:
    """These rows of each rank, given in rising order, with their own weights or new ones."""
    values, own_weights = points.local.pick(own)
    parts = points.comm.allgather((own + points.first, values, own_weights if weights is None else weights))
    numbers, all_values, all_weights = map(np.concatenate, zip(*parts, strict=True))
    working = points.local.points(points.local.view(all_values))[:, : points.local.features]
    return Pool(numbers, working, all_weights)


def plain_sample(points: Points, size: int, key: int, kept: np.ndarray) -> Pool:
    """The best medoids so far, and random rows up to the size. A row's weight is its chance."""
    drawn = random_numbers(points, size, key)
    numbers = np.unique(np.r_[kept, drawn[~np.isin(drawn, kept)]][:size])
    own = numbers[points.holds(numbers)] - points.first
    return pool(points, own, np.ones(len(own)))


def telling_sample(
    points: Points, size: int, key: int, kept: np.ndarray, distances: np.ndarray, cost: float
) -> Pool:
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
    return pool(points, chosen, np.bincount(places, np.concatenate(weights)))


def choose(
    points: Points, rows: Pool, params: Params, journal: Journal, start: np.ndarray | None = None
) -> tuple[np.ndarray, Partition]:
    """PAM on the pool: the medoids' points, and the partition with their global numbers."""
    rows = _distinct(rows, params)
    if start is None and not isinstance(params.init, str):
        start = given(points, params.init, params.k)
    swaps = Swaps(rows.points, rows.weights, params.metric, points.comm, points.local.threads, journal)
    if params.algorithm == "pam" and points.local.shard.resident:
        swaps.tabulate()
    found = partition(swaps, params, journal, None if start is None else _snap(rows.points, start))
    return pad(rows.points[found.medoids]), found._replace(medoids=rows.numbers[found.medoids])


def _distinct(rows: Pool, params: Params) -> Pool:
    """The rows that can be medoids. Equal ones become the first of them, with their weights added."""
    usable = rows.weights > 0
    # A row of zeros has no direction. It is equally far from all others, so it has no say either.
    if params.metric == "cosine" and (directed := usable & rows.points.any(axis=1)).any():
        usable = directed
    kept = np.flatnonzero(usable)
    lines = np.ascontiguousarray(rows.points[kept])
    lines += 0.0  # no -0.0
    as_bytes = lines.view(f"V{lines[0].nbytes}").ravel()
    first, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)[1:]
    weights = np.bincount(kinds, rows.weights[kept])
    # The default goes by the rows' bytes, which makes its answer independent of their order.
    order = np.argsort(first) if params.as_published else np.arange(len(first))
    return Pool(rows.numbers[kept[first[order]]], lines[first[order]], weights[order])


def _snap(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For each centre the nearest point that no earlier one has taken, while any is left."""
    chosen: list[int] = []
    for centre in centres[: len(points), : points.shape[1]]:
        offsets = points - centre
        gaps = np.square(offsets, out=offsets).sum(axis=1)
        gaps[chosen] = np.inf
        chosen.append(int(gaps.argmin()))
    return np.array(chosen)


def cost(
    points: Points, centres: np.ndarray, labels: np.ndarray, metric: str, distances: np.ndarray = NO_NUMBERS
) -> float:
    """The weighted sum of the dissimilarities from the medoids. `distances` receives each row's own."""
    ruler = exact.ruler(4 * max(points.reach.sum(), 1e-300) * points.weight_range[1], points.count)
    kind = METRICS.index(metric)
    tallies = points.local.sweep(
        add_distances,
        (1, TALLY),
        lambda span, rows: (rows, centres, labels[span], kind, distances[span], ruler),
    )
    return float(exact.read_tallies(points.comm.sum(tallies), ruler)[0])


def with_cost(points: Points, fit: Fit) -> Fit:
    total = cost(points, pad(fit.model.working_centres), fit.labels, fit.model.params.metric)
    return replace(fit, extras=fit.extras | {"cost": np.array(total)})
