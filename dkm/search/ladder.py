"""Starting centres for many k at once, each found from its neighbours on one sample."""

from typing import NamedTuple

import numpy as np

from dkm.journal import Chapter, Journal
from dkm.passes import chance
from dkm.passes.points import Points
from dkm.search.breathing import appraise, breathe, grow, sample_for
from dkm.search.moves import Clustering, merge

# For a rung to settle: the most iterations, and the share of the inertia below which a gain ends them.
_STEPS, _ENOUGH = 30, 3e-5


class Rung(NamedTuple):
    """A clustering without its labels."""

    centres: np.ndarray
    masses: np.ndarray
    errors: np.ndarray

    @staticmethod
    def of(clustering: Clustering) -> "Rung":
        return Rung(clustering.centres, clustering.masses, clustering.errors)


def ladder(points: Points, ks: list[int], seed: int, journal: Journal) -> list[np.ndarray]:
    """Climb by splitting, and come down by merging, which mends the rungs where the climb was stuck."""
    sample, _ = sample_for(points, ks[-1], seed, journal)
    rungs: list[Rung] = []
    for k in ks:
        below = rungs[-1].centres if rungs else sample.mean
        # The way up and down does most of what breathing does, in far less time.
        thorough = sample is points or k - 1 not in ks or k + 1 not in ks
        own_seed = abs(chance.key(seed, "rung", k))
        rungs.append(_climb(sample, below, k, thorough, own_seed, Chapter(journal, f"k = {k}")))
    for place in reversed(range(len(ks) - 1)):
        above = rungs[place + 1]
        merged = merge(above.centres, above.masses, ks[place], sample.local.threads, np.ones(ks[place + 1]))
        trial = _settle(sample, merged, above.errors.sum())
        rungs[place] = min(rungs[place], trial, key=lambda rung: rung.errors.sum())
    return [rung.centres for rung in rungs]


def _climb(sample: Points, below: np.ndarray, k: int, thorough: bool, seed: int, journal: Journal) -> Rung:
    if state := journal.recall("rung"):
        return Rung(**state)
    grown = grow(sample, below, k, seed, journal)
    rung = (
        Rung.of(breathe(sample, grown, seed, journal))
        if thorough
        else _settle(sample, grown.centres, grown.inertia)
    )
    journal.keep("rung", **rung._asdict())
    return rung


def _settle(sample: Points, centres: np.ndarray, inertia: float) -> Rung:
    return Rung.of(appraise(sample, centres, _STEPS, _ENOUGH * inertia))
