"""Slow, plain NumPy versions of the medoid, trimming and fuzzy methods, and data to try them on."""

import numpy as np
from scipy.spatial.distance import cdist

SCIPY_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def blobs(rows, features, count, seed=0, spread=4.0):
    """The rows, and the true centres."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(count, features)) * spread
    return centres[np.arange(rows) % count] + rng.normal(size=(rows, features)), centres


def dissimilarities(rows, others, metric):
    return np.maximum(cdist(rows, others, SCIPY_NAMES[metric]), 0)


def medoid_cost(matrix, medoids, weights=1):
    return np.sum(matrix[:, medoids].min(axis=1) * weights)


def cost_after_best_swap(matrix, medoids, weights=1):
    return min(
        medoid_cost(matrix, [*np.delete(medoids, leaver), row], weights)
        for leaver in range(len(medoids))
        for row in range(len(matrix))
    )


def published_pam(matrix, medoids):
    """The medoids after each swap, by the four cases of Kaufman & Rousseeuw."""
    medoids = list(medoids)

    def change(leaver, newcomer):
        total = 0
        for row in matrix:
            other = min(row[medoid] for medoid in medoids if medoid != leaver)
            if row[leaver] <= other and row[newcomer] >= other:
                total += other - row[leaver]
            elif row[leaver] <= other:
                total += row[newcomer] - row[leaver]
            elif row[newcomer] >= other:
                total += 0
            else:
                total += row[newcomer] - other
        return total

    while True:
        others = [row for row in range(len(matrix)) if row not in medoids]
        least, newcomer, leaver = min((round(change(m, row), 9), row, m) for row in others for m in medoids)
        if least >= 0:
            return
        medoids[medoids.index(leaver)] = newcomer
        yield list(medoids)


def set_aside(rows, centres, trim):
    """Labels and outliers. Without a trim, the farthest row of each cluster is the outlier."""
    squares = cdist(rows, centres, "sqeuclidean")
    labels, own = squares.argmin(axis=1), squares.min(axis=1)
    if trim is not None:
        return labels, own > np.sort(own)[len(rows) - 1 - int(round(trim * len(rows), 6))]
    outliers = np.zeros(len(rows), bool)
    for members in (np.flatnonzero(labels == cluster) for cluster in range(len(centres))):
        outliers[members[own[members].argmax()]] = len(members) > 1
    return labels, outliers


def h_kmeans(rows, centres, trim, steps):
    """The rows that are centres after so many steps."""
    for _ in range(steps):
        labels, outliers = set_aside(rows, centres, trim)
        rests = [np.flatnonzero((labels == cluster) & ~outliers) for cluster in range(len(centres))]
        central = [rest[cdist(rows[rest], [rows[rest].mean(axis=0)]).argmin()] for rest in rests]
        centres = rows[central]
    return central


def memberships(rows, centres, m):
    distances = cdist(rows, centres)
    on_centre = (distances == 0).any(axis=1)
    shares = np.empty_like(distances)
    shares[on_centre], shares[~on_centre] = distances[on_centre] == 0, distances[~on_centre] ** (-2 / (m - 1))
    return shares / shares.sum(axis=1, keepdims=True)


def fuzzy(rows, centres, m, steps, weights=None):
    for _ in range(steps):
        pulls = memberships(rows, centres, m) ** m * (1 if weights is None else weights[:, None])
        centres = pulls.T @ rows / pulls.sum(axis=0)[:, None]
    return centres
