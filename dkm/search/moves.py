"""The two moves of the search, splitting and merging clusters. Both need only totals."""

import math
from typing import NamedTuple

import numpy as np

from dkm.kernels import team
from dkm.kernels.moves import FAR_OUT, PLANE, TAIL_BITS, add_parts, find_partners
from dkm.kernels.totals import Ledger
from dkm.passes import chance, exact
from dkm.passes.local import squares_between
from dkm.passes.points import Points


class Clustering(NamedTuple):
    centres: np.ndarray  # the means of the labelled rows
    masses: np.ndarray
    labels: np.ndarray
    errors: np.ndarray
    labelled_by: np.ndarray  # the centres that gave these labels
    settled: bool  # the last step did not move the means

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


class Splits(NamedTuple):
    """For each cluster: the means of two parts, and by how much the error falls if they become clusters."""

    parts: np.ndarray
    rests: np.ndarray
    gains: np.ndarray

    def apply(self, centres: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        grown = np.concatenate([centres, self.parts[chosen]])
        grown[chosen] = self.rests[chosen]
        return grown


def propose_splits(points: Points, clustering: Clustering, key: int, tail: int = FAR_OUT) -> Splits:
    """Try two cuts through each cluster, and keep the better: across its long axis, and before its far tail.

    The mean of the rows on one side of a random plane leans towards the long axis, and the mean of the far
    rows towards the tail. A second pass cuts along those two directions. The `tail` is the farthest
    rows, or for variety the farthest along a random line.
    """
    centres, masses, labels, errors = clustering[:4]
    k, twice = len(centres), np.concatenate([centres, centres])

    def parts(
        normals: np.ndarray, levels: np.ndarray, second: int, ledger: Ledger
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = 2 * k, exact.line_length(ledger)
        totals = points.local.sweep(
            add_parts, shape, lambda span: (labels[span], centres, normals, levels, second, ledger)
        )
        return points.means(totals, twice, ledger)

    normals = (chance.uniform(key, twice.size).reshape(twice.shape) - 0.5) * math.sqrt(12)  # of variance 1
    far = np.sqrt(1.5 * errors / np.maximum(masses, 1e-300))
    fine = points.finer_ledger(TAIL_BITS)
    leaning, _ = parts(normals, np.concatenate([np.zeros(k), far]), tail, fine)
    del normals
    halfway = squares_between(leaning, twice) / 2
    halfway[:k] = 0
    leaning -= twice
    means, taken = parts(leaning, halfway, PLANE, points.ledger)

    whole = np.concatenate([masses, masses])
    ratios = np.divide(taken, whole - taken, out=np.zeros(2 * k), where=taken < whole * (1 - 1e-12))
    gains = whole * ratios * squares_between(means, twice)
    best = np.arange(k) + k * (gains[k:] > gains[:k])
    return Splits(means[best], centres - (means[best] - centres) * ratios[best, None], gains[best])


def cheapest_merges(centres: np.ndarray, masses: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's best partner, and by how much the error rises if they unite."""
    partners, costs = np.zeros(len(centres), np.int64), np.full(len(centres), np.inf)
    cycles = len(centres) ** 2 * (centres.shape[1] // 4 + 8)
    team.run(find_partners, (centres, masses, partners, costs), [()] * team.worth(threads, cycles))
    return partners, costs


def merge(centres: np.ndarray, masses: np.ndarray, k: int, threads: int, whims: np.ndarray) -> np.ndarray:
    """Unite the cheapest pairs of clusters until k are left. Each cost is multiplied by a whim."""
    centres, masses = centres.copy(), masses.copy()
    while len(centres) > k:
        partners, costs = cheapest_merges(centres, masses, threads)
        touched, kept = set(), np.ones(len(centres), bool)
        surplus = len(centres) - k
        # Only the cheapest offers: one whose partner is taken looks again before dearer pairs unite.
        for one in np.argsort(costs * whims, kind="stable")[: 2 * surplus].tolist():
            other = int(partners[one])
            if surplus and one not in touched and (other not in touched or (not masses[one] and kept[other])):
                touched |= {one, other}
                if masses[one]:
                    masses[other] += masses[one]
                    centres[other] += (centres[one] - centres[other]) * (masses[one] / masses[other])
                kept[one], surplus = False, surplus - 1
        centres, masses, whims = centres[kept], masses[kept], whims[kept]
    return centres
