"""Synthetic Gaussian mixtures, any run of whose rows can be drawn alone."""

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

    def draw(self, rows: range) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Bounded runs of these rows: the number of the first, their values and their classes."""
        step = max(1, _BLOCK_VALUES // self.features)
        for edge in range(rows.start - rows.start % step, rows.stop, step):
            values, classes = self._block(edge // step, step)
            wanted = slice(max(rows.start - edge, 0), rows.stop - edge)
            yield edge + wanted.start, values[wanted], classes[wanted]

    def _block(self, number: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng([1 + number, self.seed])
        shares = np.geomspace(1, 1 / self.imbalance, self.k)
        classes = random.choice(self.k, rows, p=shares / shares.sum()).astype(np.int32)
        values = random.standard_normal((rows, self.features))
        values *= self.spread
        values += self.centres[classes]
        far = np.flatnonzero(random.random(rows) < self.outliers)
        reach = OUTLIER_REACH * (BOX + self.spread)
        values[far], classes[far] = random.uniform(-reach, reach, (len(far), self.features)), -1
        return values.astype(self.dtype, copy=False), classes
