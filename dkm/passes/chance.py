"""Seeded random numbers that are the same on every rank, processor and NumPy version."""

import hashlib

import numpy as np

from dkm.kernels.chance import fill_uniform


def key(seed: int, *purpose: object) -> int:
    digest = hashlib.blake2b(" ".join(map(str, (seed, *purpose))).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def uniform(key: int, count: int, first: int = 0) -> np.ndarray:
    """Numbers `first`, `first + 1`, ... of the key's sequence, between 0 and 1."""
    numbers = np.empty(count)
    fill_uniform(key, first, numbers)
    return numbers


def one_per_stratum(key: int, rows: int, count: int) -> np.ndarray:
    """`count` distinct row numbers in rising order: one from each of as many equal runs of the rows."""
    edges = (np.arange(count + 1) * (rows / count)).astype(np.int64)
    return edges[:-1] + (uniform(key, count) * np.diff(edges)).astype(np.int64)
