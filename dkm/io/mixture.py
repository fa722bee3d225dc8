"""Synthetic Gaussian mixtures, drawn a block at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dkm.errors import InputError

BOX = 10.0  # centres lie within this distance of the origin in every feature
OUTLIER_REACH = 10
MAX_CENTRE_VALUES = 10**8
_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Mixture:
    k: int
    features: int
    spread: float  # each cluster's standard deviation
    imbalance: float  # the largest cluster's expected size over the smallest's
    outliers: float  # the share of rows, of class -1, that are scattered far and wide
    seed: int
    dtype: str

    def __post_init__(self) -> None:
        if not 0 <= self.spread <= 1e30:
            raise InputError(f"the spread must lie between 0 and 1e30, not {self.spread}")
        if not 1 <= self.imbalance < math.inf:
            raise InputError(f"the imbalance must be 1 or more, not {self.imbalance}")
        if not 0 <= self.outliers < 1:
            raise InputError(f"outliers are a share from 0 to below 1, such as 0.02; not {self.outliers}")
        if self.k * self.features > MAX_CENTRE_VALUES:
            raise InputError(f"clusters times features must not exceed {MAX_CENTRE_VALUES:,}")

    @cached_property
    def centres(self) -> np.ndarray:
        return np.random.default_rng([0, self.seed]).uniform(-BOX, BOX, (self.k, self.features))

    def draw(self, rows: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Bounded runs of rows: the number of the first, their values and their classes."""
        random, step = np.random.default_rng([1, self.seed]), max(1, _BLOCK_VALUES // self.features)
        for start in range(0, rows, step):
            values, classes = self._block(random, step)  # always whole, so that more rows only add to fewer
            yield start, values[: rows - start], classes[: rows - start]

    def _block(self, random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
        shares = np.geomspace(1, 1 / self.imbalance, self.k)
        classes = random.choice(self.k, rows, p=shares / shares.sum()).astype(np.int32)
        values = random.standard_normal((rows, self.features))
        values *= self.spread
        values += self.centres[classes]
        far = np.flatnonzero(random.random(rows) < self.outliers)
        reach = OUTLIER_REACH * (BOX + self.spread)
        values[far], classes[far] = random.uniform(-reach, reach, (len(far), self.features)), -1
        return values.astype(self.dtype, copy=False), classes
