"""The first centres of a run, by any of the ways that `init` names."""

import math
from collections.abc import Iterator

import numpy as np

from dkm.errors import InputError
from dkm.journal import Journal
from dkm.normalize import LARGEST
from dkm.params import Params
from dkm.passes import chance, exact
from dkm.passes.points import Points
from dkm.search.breathing import search


def start(points: Points, params: Params, journal: Journal) -> np.ndarray:
    if not isinstance(params.init, str):
        return given(points, params.init, params.k)
    if params.init == "auto":
        return search(points, params.k, params.seed, journal)
    if points.private and points.comm.size > 1:
        raise InputError(
            f"the start {params.init} would send rows between sites: "
            "allow that with --share-rows, or use --init auto"
        )
    if params.init == "random":
        return random_rows(points, params.k, params.seed)
    return kmeans_plus_plus(points, params.k, params.seed, journal)


def require_sharing(points: Points, method: str) -> None:
    if points.private and points.comm.size > 1:
        raise InputError(
            f"the centres of {method} are rows, so it would send rows between sites: "
            "allow that with --share-rows, or choose the algorithm lloyd or fuzzy"
        )


def given(points: Points, centres: np.ndarray, k: int) -> np.ndarray:
    if centres.shape != (k, points.local.features):
        raise InputError(
            f"the initial centres have the shape {centres.shape}, "
            f"but {k} clusters of {points.local.features} features need {(k, points.local.features)}"
        )
    working = points.to_working(centres)
    if not (np.abs(working) <= LARGEST).all():
        raise InputError(f"the initial centres must be finite, and within {LARGEST:g} once normalized")
    return working


def random_rows(points: Points, k: int, seed: int) -> np.ndarray:
    return points.take(random_numbers(points, k, seed))


def random_numbers(points: Points, k: int, seed: int) -> np.ndarray:
    """k different rows, each drawn with a chance in proportion to its weight."""
    odds = points.local.shard.per_row(np.float64)
    for span, _ in points.local.blocks():
        odds[span] = 1
    chosen: list[int] = []
    while len(chosen) < k:
        drawn = draw(points, odds, chance.uniform(chance.key(seed, "random", len(chosen)), k - len(chosen)))
        if drawn is None:  # fewer than k rows have weight
            return np.resize(chosen, k)
        chosen += dict.fromkeys(drawn.tolist())
        odds[drawn[points.holds(drawn)] - points.first] = 0
    return np.array(chosen)


def kmeans_plus_plus(points: Points, k: int, seed: int, journal: Journal) -> np.ndarray:
    """Arthur & Vassilvitskii 2007, greedy: the best of a few rows drawn by squared distance."""
    centres = np.repeat(random_rows(points, 1, seed), k, axis=0)
    squares = points.local.shard.per_row(np.float64)
    points.errors(centres[:1], squares=squares)
    for count in range(1, k):
        journal.tick("k-means++", count, k)
        drawn = draw(
            points, squares, chance.uniform(chance.key(seed, "k-means++", count), 2 + int(math.log(k)))
        )
        if drawn is None:
            break
        candidates = points.take(drawn)
        centres[count] = candidates[points.errors_with(candidates, squares).argmin()]
        points.errors_with(centres[count : count + 1], squares, keep=True)
    return centres


def draw(points: Points, odds: np.ndarray, uniforms: np.ndarray) -> np.ndarray | None:
    """A global row number for each uniform, in proportion to odds times weight; None if all are 0.

    The chances are rounded to integers, whose running sum does not depend on the division into ranks.
    """

    def weighted() -> Iterator[tuple[int, np.ndarray]]:
        for span, rows in points.local.pieces():
            yield span.start, odds[span] * rows.weights if len(rows.weights) else odds[span]

    largest = points.comm.max(np.array([max((part.max() for _, part in weighted()), default=0.0)]))[0]
    if largest == 0:
        return None
    shift = exact.digit_bits(points.count) - math.frexp(largest)[1]
    own = sum(int(np.ldexp(part, shift).astype(np.int64).sum()) for _, part in weighted())
    tickets = points.comm.allgather(own)
    targets = np.minimum((uniforms * sum(tickets)).astype(np.int64), sum(tickets) - 1)
    targets -= sum(tickets[: points.comm.rank])
    numbers = np.zeros(len(uniforms), np.int64)
    for first, part in weighted():
        tickets_here = np.ldexp(part, shift).astype(np.int64)
        if (here := (targets >= 0) & (targets < tickets_here.sum())).any():
            numbers[here] = (
                points.first + first + np.searchsorted(tickets_here.cumsum(), targets[here], "right")
            )
        targets -= tickets_here.sum()
    return points.comm.sum(numbers)
