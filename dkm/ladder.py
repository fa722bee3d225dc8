"""Starting centres for many k at once, each found from its neighbours on one sample."""

import numpy as np

from dkm import chance
from dkm.journal import Chapter, Journal
from dkm.local import NO_LABELS
from dkm.moves import Clustering, merge
from dkm.points import Points
from dkm.search import appraise, breathe, grow, sample_for

# For a rung to settle: the most iterations, and the share of the inertia below which a gain ends them.
_STEPS, _ENOUGH = 30, 3e-5


def ladder(points: Points, ks: list[int], seed: int, journal: Journal) -> list[np.ndarray]:
    """Climb by splitting, and come down by merging, which mends the rungs where the climb was stuck."""
    sample, _ = sample_for(points, ks[-1], seed, journal)
    rungs: list[Clustering] = []
    for k in ks:
        below = rungs[-1].centres if rungs else sample.mean
        # The way up and down does most of what breathing does, in a fifth of the time.
        thorough = sample is points or k - 1 not in ks or k + 1 not in ks
        own_seed = abs(chance.key(seed, "rung", k))
        rungs.append(_climb(sample, below, k, thorough, own_seed, Chapter(journal, f"k = {k}")))
    for place in reversed(range(len(ks) - 1)):
        above = rungs[place + 1]
        merged = merge(above.centres, above.masses, ks[place], sample.local.threads, np.ones(ks[place + 1]))
        trial = _settle(sample, merged, above.inertia)
        rungs[place] = min(rungs[place], trial, key=lambda clustering: clustering.inertia)
    return [rung.centres for rung in rungs]


def _climb(
    sample: Points, below: np.ndarray, k: int, thorough: bool, seed: int, journal: Journal
) -> Clustering:
    if state := journal.recall("rung"):
        return Clustering(**state)
    rung = grow(sample, below, k, seed, journal)
    rung = breathe(sample, rung, seed, journal) if thorough else _settle(sample, rung.centres, rung.inertia)
    rung = rung._replace(labels=NO_LABELS)
    journal.keep("rung", **rung._asdict())
    return rung


def _settle(sample: Points, centres: np.ndarray, inertia: float) -> Clustering:
    return appraise(sample, centres, _STEPS, _ENOUGH * inertia)._replace(labels=NO_LABELS)
