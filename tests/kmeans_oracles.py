"""The papers' methods in slow, plain NumPy."""

import numpy as np

KINDS = ["plain", "ties", "near ties", "offset", "outliers", "heavy tails", "unlike columns", "tiny"]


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


def awkward(kind, random, count, features):
    rows = random.normal(size=(count, features))
    if kind == "ties":
        return random.integers(3, size=(count, features)).astype(float)
    if kind == "near ties":
        return random.integers(3, size=(count, features)) + rows * 1e-13
    if kind == "offset":
        return rows + 1e12 * random.choice([-1, 1], size=(count, 1))
    if kind == "outliers":
        rows[:: count // 5 + 1] *= 10.0 ** random.integers(3, 100, size=(len(rows[:: count // 5 + 1]), 1))
    if kind == "heavy tails":
        return rows / random.normal(size=rows.shape)
    if kind == "unlike columns":
        return (
            rows * 10.0 ** random.integers(-2, 1, size=features) * np.where(np.arange(features) == 20, 30, 1)
        )
    return rows * (1e-100 if kind == "tiny" else 1)


def ordered_squares(differences):
    """Added in eight running sums, which are then halved: the order that defines a label."""
    sums = 0
    for first in range(0, differences.shape[-1], 8):
        sums = sums + differences[..., first : first + 8] ** 2
    while sums.shape[-1] > 1:
        sums = np.add(*np.split(sums, 2, axis=-1))
    return sums[..., 0]
