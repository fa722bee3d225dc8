"""PAM on a matrix of dissimilarities. Entry (i, j) is what row i costs if row j is its medoid."""

from dataclasses import replace

import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.fitting import seeds
from dkm.journal import SILENT
from dkm.medoids.partitioning import partition
from dkm.medoids.swapping import Swaps
from dkm.model import Fit, Model
from dkm.normalize import LARGEST, Normalization
from dkm.params import PRECOMPUTED, Params

_BLOCK = 256  # a square of this side and its mirror image fit the cache


def fit(own: np.ndarray, own_weights: np.ndarray | None, params: Params, comm: Comm, threads: int) -> Fit:
    """Each rank passes its own lines of the matrix. Collective."""
    own_weights = np.ones(len(own)) if own_weights is None else own_weights
    parts, weight_parts = zip(*comm.allgather((checked(own), own_weights)), strict=True)
    count, weights = sum(map(len, parts)), np.concatenate(weight_parts)
    if any(part.shape[1] != count for part in parts):
        raise InputError(f"precomputed dissimilarities must be square, not {count} x {own.shape[1]}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("weights must be finite and not negative, and at least one must be above zero")
    if params.k > count:
        raise InputError(f"n_samples={count} should be >= n_clusters={params.k}")
    matrix, usable = np.concatenate(parts) if comm.size > 1 else own, np.flatnonzero(weights)
    among_usable = matrix if len(usable) == count else matrix[np.ix_(usable, usable)]
    swaps = Swaps(_by_medoid(among_usable), weights[usable], PRECOMPUTED, comm, threads, SILENT)
    given = None if isinstance(params.init, str) else _places(params.init, usable, params.k)
    runs = [partition(swaps, replace(params, seed=seed), SILENT, given) for seed in seeds(params)]
    found, history, converged = min(runs, key=lambda run: run.history[-1])

    medoids = usable[found]
    if given is None:
        medoids = medoids[
            np.lexsort((medoids, -np.bincount(matrix[:, medoids].argmin(axis=1), weights, params.k)))
        ]
    labels = matrix[:, medoids].argmin(axis=1).astype(np.int32)
    distances = matrix[np.arange(count), medoids[labels]].astype(np.float64)
    errors = np.bincount(labels, weights * distances * distances, params.k)
    centres, zeros, first = (
        matrix[medoids].astype(np.float64),
        np.zeros(count),
        sum(map(len, parts[: comm.rank])),
    )
    return Fit(
        Model(params, Normalization(zeros, np.ones(count), zeros, zeros, zeros), centres, centres),
        labels[first : first + len(own)],
        np.bincount(labels, minlength=params.k),
        errors,
        float(errors.sum()),
        len(history),
        converged,
        np.array(history),
        extras={"medoid_rows": medoids, "cost": np.array((weights * distances).sum())},
    )


def checked(matrix: np.ndarray) -> np.ndarray:
    if matrix.min(initial=0) < 0:
        raise InputError("Negative values in data: a dissimilarity must be 0 or more")
    if not matrix.max(initial=0) <= np.float64(LARGEST):
        raise InputError(f"the dissimilarities contain NaN, infinity or a value above {LARGEST:g}")
    return matrix


def _by_medoid(matrix: np.ndarray) -> np.ndarray:
    """The transpose, without a copy if the matrix is symmetric but for rounding."""
    if matrix.flags.c_contiguous and matrix.dtype == np.float64:
        spans = [slice(first, first + _BLOCK) for first in range(0, len(matrix), _BLOCK)]
        mirrored = ((matrix[a, b], matrix[b, a].T) for i, a in enumerate(spans) for b in spans[i:])
        if all((np.abs(one - other) <= 1e-12 * one).all() for one, other in mirrored):
            return matrix
    return matrix.T


def _places(rows: np.ndarray, usable: np.ndarray, k: int) -> np.ndarray:
    if rows.shape != (k,) or len(np.intersect1d(rows, usable)) != k:
        raise InputError(
            f"with precomputed dissimilarities, init must list {k} different rows that have weight"
        )
    return np.searchsorted(usable, rows)
