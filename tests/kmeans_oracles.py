"""The papers' methods in slow, plain NumPy."""

import numpy as np


def squares(rows, centres):
    return ((np.asarray(rows, float)[:, None, :] - centres) ** 2).sum(axis=2)


def nearest(rows, centres):
    return squares(rows, centres).argmin(axis=1)


def kmeans(rows, centres, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    while True:
        labels = nearest(rows, centres)
        means = np.array(
            [np.average(rows[labels == j], 0, weights[labels == j]) for j in range(len(centres))]
        )
        if np.array_equal(means, centres):
            return centres
        centres = means


def liang_tian(sites, starts, iterations, weighted):
    """`starts` are each site's own first centres."""
    for _ in range(iterations):
        sent, counts = [], []
        for rows, old in zip(sites, starts, strict=True):
            members = nearest(rows, old)[:, None] == np.arange(len(old))
            counts.append(members.sum(axis=0)[:, None] + 1)
            sent.append((members.T @ rows + old) / counts[-1])
        centres = np.average(
            sent, axis=0, weights=np.broadcast_to(counts, np.shape(sent)) if weighted else None
        )
        starts = [centres] * len(sites)
    return centres


def genlin(sites, start):
    return kmeans(np.concatenate([kmeans(rows, start) for rows in sites]), start)


def normalized(rows, name):
    largest = np.abs(rows).max(axis=0)
    if name == "decimal":
        return rows / np.array(
            [next(10.0**j for j in range(-300, 300) if top / 10.0**j < 1) for top in largest]
        )
    offset, divisor = {
        "zscore": (rows.mean(axis=0), rows.std(axis=0)),
        "minmax": (rows.min(axis=0), np.ptp(rows, axis=0)),
        "maxabs": (0, largest),
        "none": (0, 1),
    }[name]
    return (rows - offset) / divisor


def mixture(rows, features, k, apart=3.0, seed=0):
    """Rows sorted by their true cluster."""
    random = np.random.default_rng(seed)
    centres = apart * random.normal(size=(k, features))
    return centres[np.arange(rows) * k // rows] + random.normal(size=(rows, features))
