"""Partitioning around medoids: the start, a search for a good region, the descent to a local optimum."""

from typing import NamedTuple

import numpy as np

from dkm.journal import Journal
from dkm.medoids.swapping import Swaps
from dkm.params import Params
from dkm.passes import chance

_COOLING_STEPS = 16
_HEAT = 0.06  # at first, a swap may cost up to this share of a mean cluster's cost
_KICKS = 10
_NEIGHBOURS = 32
_MOST_KICKED_MEDOIDS = 48  # among more, a kick that helps in one place nearly always does harm in another


class Partition(NamedTuple):
    medoids: np.ndarray
    history: list[float]  # of the cost
    converged: bool


def partition(swaps: Swaps, params: Params, journal: Journal, given: np.ndarray | None = None) -> Partition:
    """k medoids that no single swap improves, from the `given` ones if there are any."""
    if swaps.count <= params.k:
        return Partition(np.resize(np.arange(swaps.count) if given is None else given, params.k), [0.0], True)
    stage = f"pam {params.k} {params.seed}"
    if state := journal.recall(stage):
        swaps.seat(state["medoids"])
        swaps.prices = state["prices"]
    else:
        swaps.seat(_first_medoids(swaps, params) if given is None else given)
        swaps.prices = swaps.distances / (swaps.distances.max() or 1)
        if given is None and params.init == "auto" and params.k > 1 and not params.as_published:
            _explore(swaps, params.seed)
    history: list[float] = state["history"].tolist() if state else []
    while len(history) < params.max_iter:
        swaps.seat(swaps.medoids)  # rows that tie now choose as they would after a resume
        journal.keep(
            stage, medoids=swaps.medoids.copy(), prices=swaps.prices.copy(), history=np.array(history)
        )
        improved = swaps.swap_best() if params.as_published else any(map(swaps.sweep, _by_promise(swaps)))
        history.append(swaps.cost)
        if not improved:
            return Partition(swaps.medoids, history, True)
    return Partition(swaps.medoids, history, False)


def _first_medoids(swaps: Swaps, params: Params) -> np.ndarray:
    """Random rows. Unless the start is to be arbitrary, those far from the others have better chances."""
    arbitrary = params.init == "random" or (params.init == "auto" and params.as_published)
    medoids: list[int] = []
    distances = np.ones(swaps.count)
    for uniform in chance.uniform(chance.key(params.seed, "medoids"), params.k):
        medoids.append(_draw(distances * swaps.weights, medoids, uniform))
        if not arbitrary:
            new = swaps.distances_from(medoids[-1])
            distances = np.minimum(distances, new) if medoids[1:] else new
    return np.array(medoids)


def _draw(odds: np.ndarray, taken: list[int] | np.ndarray, uniform: float) -> int:
    odds = odds + 1e-300  # rows may differ and yet lie no distance apart
    odds[taken] = 0
    running = odds.cumsum()
    return int(np.searchsorted(running, uniform * running[-1]))


def _rising(values: np.ndarray) -> np.ndarray:
    """An order of values from 0 up. Positions replace their last bits, so the fast sort meets no tie."""
    mask = (1 << len(values).bit_length()) - 1
    return np.sort(np.abs(values).view(np.int64) & ~mask | np.arange(len(values))) & mask


def _few(swaps: Swaps) -> int:
    return max(swaps.count // 16, 6 * len(swaps.medoids), 128)


def _by_promise(swaps: Swaps) -> list[np.ndarray]:
    """All rows, those first that came nearest to being a medoid: nearly every swap is found among them."""
    return np.split(_rising(1 + swaps.prices), [_few(swaps), 4 * _few(swaps)])


def _explore(swaps: Swaps, seed: int) -> None:
    """One pass of eager swaps, then a wider search among promising rows alone, which costs little."""
    swaps.sweep(_rising(chance.uniform(chance.key(seed, "order"), swaps.count)))
    (_kick if len(swaps.medoids) <= _MOST_KICKED_MEDOIDS else _anneal)(swaps, seed)


def _promising(swaps: Swaps, key: int) -> np.ndarray:
    """A draw that favours the rows with the lowest prices."""
    handicaps = (np.arange(swaps.count) + _few(swaps) / 4) * chance.uniform(key, swaps.count)
    return _rising(1 + swaps.prices)[_rising(handicaps)[: _few(swaps)]]


def _anneal(swaps: Swaps, seed: int) -> None:
    for step in range(_COOLING_STEPS):
        candidates = _promising(swaps, chance.key(seed, "cooling", step))
        luck = chance.uniform(chance.key(seed, "luck", step), len(candidates))
        swaps.sweep(candidates, luck * luck * (_HEAT / len(swaps.medoids) * (1 - step / _COOLING_STEPS)))


def _kick(swaps: Swaps, seed: int) -> None:
    """Move a third of the best medoids to random rows, descend, and keep what is better."""
    k, best, least = len(swaps.medoids), swaps.medoids[:0], np.inf
    for kick in range(_KICKS):
        candidates = np.union1d(_promising(swaps, chance.key(seed, "candidates", kick)), best)
        if swaps.sweep(candidates):
            swaps.sweep(candidates)
        # A new medoid must be refined before it can be compared with an old one.
        if swaps.sweep(_neighbours(swaps, np.setdiff1d(swaps.medoids, best))):
            swaps.sweep(_neighbours(swaps, np.setdiff1d(swaps.medoids, best)))
        if swaps.cost < least:
            best, least = swaps.medoids.copy(), swaps.cost
        kicked = best.copy()
        for which, where in chance.uniform(chance.key(seed, "kick", kick), 2 * (1 + k // 3)).reshape(-1, 2):
            kicked[int(which * k)] = _draw(swaps.weights, kicked, where)
        swaps.seat(kicked)
    swaps.seat(best)


def _neighbours(swaps: Swaps, rows: np.ndarray) -> np.ndarray:
    return np.array([_rising(swaps.distances_from(row))[:_NEIGHBOURS] for row in rows], np.int64).ravel()
