"""A start that outliers cannot capture: the default search, on a sample without the suspect rows.

Scattered outliers lie far from their nearest neighbours, and those in a clump far from all but the clump.
Each suspicion gives a start, and the one with the lower trimmed inertia is taken.
"""

import numpy as np

from dkm.journal import SILENT, Journal
from dkm.passes import chance
from dkm.passes.assign import Assignment
from dkm.passes.local import cut
from dkm.passes.points import Points
from dkm.search.breathing import search
from dkm.search.cutoff import Cutoff
from dkm.search.sampling import uniform_sample
from dkm.search.starts import draw
from dkm.search.trimming import Trimming

_LANDMARKS = 768
_STEPS = 10


def robust_start(points: Points, k: int, trim: float, seed: int, journal: Journal) -> np.ndarray:
    size = max(8192, 100 * k)
    sample = uniform_sample(points, size, chance.key(seed, "robust")) if points.count > size else points
    if not trim or not sample.weight_range[1]:
        return search(points, k, seed, journal)
    values, weights = sample.local.pick(np.arange(sample.local.rows))
    sample, starts = sample.sample(values, weights), []
    for number, isolation in enumerate(_isolations(sample, k, trim, seed)):
        journal.tick("searching", number, 2)
        keys = (isolation.view(np.int64) >> 32).astype(np.int32)
        kept = keys <= Cutoff(sample, trim).of_keys(keys)
        centres = search(sample.sample(values[kept], weights[kept]), k, seed, SILENT)
        starts.append(_settle(sample, centres, trim))
    return min(starts, key=lambda start: start[0])[1]


def _isolations(sample: Points, k: int, trim: float, seed: int) -> np.ndarray:
    """Two lines: each row's distance from a few random rows, and from more than a clump would hold."""
    local = sample.local
    if sample.count <= _LANDMARKS:
        landmarks = sample.take(np.arange(sample.count))
    else:
        drawn = draw(sample, np.ones(local.rows), chance.uniform(chance.key(seed, "landmarks"), _LANDMARKS))
        assert drawn is not None
        landmarks = sample.take(np.unique(drawn))
    places = np.minimum([2, max(3, round(len(landmarks) * min(1.5 * trim, 0.7 / k)))], len(landmarks) - 1)
    isolations = np.empty((2, local.rows))
    for span, rows in local.blocks():
        for first in range(span.start, span.stop, 2048):
            distances = local.distances(cut(rows, slice(first, first + 2048)), landmarks)
            distances.sort(axis=1)
            isolations[:, first : first + 2048] = distances[:, places].T
    return isolations


def _settle(sample: Points, centres: np.ndarray, trim: float) -> tuple[float, np.ndarray]:
    """Trimmed k-means for a few steps: the trimmed inertia, and the centres."""
    trimming, assignment = Trimming(sample, trim), Assignment(sample.local, centres, sample.ledger)
    for _ in range(_STEPS):
        before, centres = centres, trimming.means(assignment, centres)
        if np.array_equal(before, centres):
            break
    return trimming.cost(before, assignment.labels)[0], centres
