"""The moves of the search: splitting, founding and merging clusters. All need only totals."""

import math
from typing import NamedTuple

import numpy as np

from dkm.kernels import team
from dkm.kernels.moves import FAR_OUT, PLANE, TAIL_BITS, add_parts, find_partners
from dkm.kernels.rows import Rows
from dkm.kernels.totals import Ledger
from dkm.passes import chance, exact
from dkm.passes.local import pad, select, squares_between
from dkm.passes.points import Points

# The totals of the cuts take a dozen times the room of the centres, so many are tried in batches.
_BATCH_VALUES, _MOST_BATCHES = 1 << 17, 8
_FEATURES_FOR_OUTPOSTS = 16  # among fewer, random cuts soon meet each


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
    """For each cluster: a part that could become a cluster, and by how much the error would fall."""

    parts: np.ndarray  # its mean
    ratios: np.ndarray  # its mass over that of the rest
    gains: np.ndarray

    def apply(self, centres: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        grown = np.concatenate([centres, self.parts[chosen]])
        grown[chosen] -= (grown[len(centres) :] - centres[chosen]) * self.ratios[chosen, None]
        return grown


def propose_splits(points: Points, clustering: Clustering, key: int, tail: int = FAR_OUT) -> Splits:
    """Try two cuts through each cluster, and keep the better: across its long axis, and before its far tail.

    The mean of the rows on one side of a random plane leans towards the long axis, and the mean of the far
    rows towards the tail. A second pass cuts along those two directions. The `tail` is the farthest
    rows, or for variety the farthest along a random line.
    """
    k, batches = len(clustering.centres), min(clustering.centres.size // _BATCH_VALUES + 1, _MOST_BATCHES)
    if batches == 1:
        return _split(points, clustering, slice(0, k), key, tail)
    splits, step = Splits(np.empty_like(clustering.centres), np.empty(k), np.empty(k)), -(-k // batches)
    for batch in (slice(first, min(first + step, k)) for first in range(0, k, step)):
        for whole, part in zip(splits, _split(points, clustering, batch, key, tail), strict=True):
            whole[batch] = part
    return splits


def _split(points: Points, clustering: Clustering, batch: slice, key: int, tail: int) -> Splits:
    centres, masses, errors = clustering.centres[batch], clustering.masses[batch], clustering.errors[batch]
    (k, width), twice, everyone = centres.shape, np.concatenate([centres, centres]), len(clustering.centres)

    def members(span: slice, rows: Rows) -> tuple[Rows, np.ndarray]:
        labels = clustering.labels[span]
        if k == everyone:
            return rows, labels
        positions = np.flatnonzero((labels >= batch.start) & (labels < batch.stop))
        return select(rows, positions), labels[positions] - batch.start

    def parts(
        normals: np.ndarray, levels: np.ndarray, second: int, ledger: Ledger
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = 2 * k, exact.line_length(ledger)
        totals = points.local.sweep(
            add_parts,
            shape,
            lambda span, rows: (*members(span, rows), centres, normals, levels, second, ledger),
        )
        return points.means(totals, twice, ledger)

    draws = [chance.uniform(key, centres.size, (cut * everyone + batch.start) * width) for cut in (0, 1)]
    normals = (np.concatenate(draws).reshape(twice.shape) - 0.5) * math.sqrt(12)  # of variance 1
    far = np.sqrt(1.5 * errors / np.maximum(masses, 1e-300))
    leaning, _ = parts(normals, np.concatenate([np.zeros(k), far]), tail, points.finer_ledger(TAIL_BITS))
    halfway = squares_between(leaning, twice) / 2
    halfway[:k] = 0
    leaning -= twice
    means, taken = parts(leaning, halfway, PLANE, points.ledger)

    whole = np.concatenate([masses, masses])
    ratios = np.divide(taken, whole - taken, out=np.zeros(2 * k), where=taken < whole * (1 - 1e-12))
    gains = whole * ratios * squares_between(means, twice)
    best = np.arange(k) + k * (gains[k:] > gains[:k])
    return Splits(means[best], ratios[best], gains[best])


def with_outposts(points: Points, centres: np.ndarray, key: int) -> np.ndarray:
    """Up to a quarter more centres, each far out along a lopsided feature where there is none yet.

    The rows that have a rare word or item are spread over many clusters, so no split would gather them.
    """
    if points.local.features < _FEATURES_FOR_OUTPOSTS:
        return centres
    frame, mean, count = points.normalization, points.mean[0], max(2, len(centres) // 4)
    low, high = pad(frame.apply(frame.minimum)), pad(frame.apply(frame.maximum))
    if points.local.angular:
        low, high = -1.0 * (low < 0), 1.0 * (high > 0)
    rises = high - mean > mean - low
    far, near = np.where(rises, high, low) - mean, np.where(rises, low, high) - mean
    reached = np.where(rises, centres.max(axis=0), centres.min(axis=0)) - mean
    is_open = np.abs(far) > 3 * np.maximum(np.abs(near), np.abs(reached))
    # The greatest variance that each feature could have (Bhatia & Davis 2000), times a whim.
    promise = is_open * np.abs(far * near) * (2 + chance.uniform(key, len(mean)))
    chosen = np.argsort(-promise, kind="stable")[: min(count, np.count_nonzero(promise))]
    new = np.repeat(points.mean, len(chosen), axis=0)
    new[np.arange(len(chosen)), chosen] += 0.6 * far[chosen]
    return np.concatenate([centres, points.as_centres(new)])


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
