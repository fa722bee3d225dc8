"""Partitioning around medoids: the start, a search for a good region, the descent to a local optimum."""

from typing import NamedTuple

import numpy as np

from dkm import chance
from dkm.journal import Journal
from dkm.params import Params
from dkm.swapping import Swaps

_COOLING_STEPS = 16
_HEAT = 0.06  # at first, a swap may cost up to this share of a mean cluster's cost
_KICKS = 6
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
        swaps.prices = swaps.distances.copy()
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
        medoids.append(_draw(swaps, distances, medoids, uniform))
        if not arbitrary:
            new = swaps.distances_from(medoids[-1])
            distances = np.minimum(distances, new) if medoids[1:] else new
    return np.array(medoids)


def _draw(swaps: Swaps, distances: np.ndarray, taken: list[int] | np.ndarray, uniform: float) -> int:
    odds = distances * swaps.weights + 1e-300  # rows may differ and yet lie no distance apart
    odds[taken] = 0
    running = odds.cumsum()
    return int(np.searchsorted(running, uniform * running[-1]))


def _few(swaps: Swaps) -> int:
    return max(swaps.count // 16, 6 * len(swaps.medoids), 128)


def _by_promise(swaps: Swaps) -> list[np.ndarray]:
    """All rows, those first that came nearest to being a medoid: nearly every swap is found among them."""
    return np.split(np.argsort(swaps.prices, kind="stable"), [_few(swaps), 4 * _few(swaps)])


def _explore(swaps: Swaps, seed: int) -> None:
    """One pass of eager swaps, then annealing and kicks on promising rows alone, which cost little."""
    k = len(swaps.medoids)

    def uniform(count: int, *purpose: object) -> np.ndarray:
        return chance.uniform(chance.key(seed, *purpose), count)

    def promising(*purpose: object) -> np.ndarray:
        """A draw that favours the rows with the lowest prices."""
        order = np.argsort(swaps.prices, kind="stable")
        handicaps = (np.arange(swaps.count) + _few(swaps) / 4) * uniform(swaps.count, *purpose)
        return order[np.argsort(handicaps, kind="stable")[: _few(swaps)]]

    swaps.sweep(np.argsort(uniform(swaps.count, "order"), kind="stable"))
    for step in range(_COOLING_STEPS):
        candidates, luck = promising("cooling", step), uniform(min(_few(swaps), swaps.count), "luck", step)
        swaps.sweep(candidates, luck * luck * (_HEAT / k * (1 - step / _COOLING_STEPS)))
    if k > _MOST_KICKED_MEDOIDS:
        return
    best, least = swaps.medoids.copy(), np.inf
    for kick in range(1 + _KICKS):
        candidates = np.union1d(promising("candidates", kick), best)
        while swaps.sweep(candidates):
            pass
        if swaps.cost < least:
            best, least = swaps.medoids.copy(), swaps.cost
        kicked = best.copy()
        for luck, uniform_ in uniform(2 * (1 + k // 3), "kick", kick).reshape(-1, 2):
            kicked[int(luck * k)] = _draw(swaps, swaps.distances, kicked, uniform_)
        swaps.seat(kicked if kick < _KICKS else best)
