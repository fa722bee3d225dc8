"""Starting centres for many k at once, each found from its neighbours on one sample."""

import numpy as np

from dkm import chance
from dkm.journal import Chapter, Journal
from dkm.local import NO_LABELS
from dkm.moves import Clustering, merge
from dkm.points import Points
from dkm.search import appraise, breathe, grow, sample_for

# After a merge: the most iterations, and the share of the inertia below which a gain ends them.
_STEPS, _ENOUGH = 30, 3e-5


def ladder(points: Points, ks: list[int], seed: int, journal: Journal) -> list[np.ndarray]:
    """Climb by splitting, and come down by merging, which mends the rungs where the climb was stuck."""
    sample, _ = sample_for(points, ks[-1], seed, journal)
    rungs: list[Clustering] = []
    for k in ks:
        below = rungs[-1].centres if rungs else sample.mean
        rungs.append(_climb(sample, below, k, abs(chance.key(seed, "rung", k)), Chapter(journal, f"k = {k}")))
    for place in reversed(range(len(ks) - 1)):
        above = rungs[place + 1]
        merged = merge(above.centres, above.masses, ks[place], sample.local.threads, np.ones(ks[place + 1]))
        trial = appraise(sample, merged, _STEPS, _ENOUGH * above.inertia)._replace(labels=NO_LABELS)
        rungs[place] = min(rungs[place], trial, key=lambda clustering: clustering.inertia)
    return [rung.centres for rung in rungs]


def _climb(sample: Points, below: np.ndarray, k: int, seed: int, journal: Journal) -> Clustering:
    if state := journal.recall("rung"):
        return Clustering(**state)
    rung = breathe(sample, grow(sample, below, k, seed, journal), seed, journal)._replace(labels=NO_LABELS)
    journal.keep("rung", **rung._asdict())
    return rung
