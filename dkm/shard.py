"""This rank's usable rows, in blocks. A shard knows nothing of ranks, and may be empty."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

# The kernels read these as they lie; anything else is converted to float64 first.
ROW_TYPES = tuple(np.dtype(code) for code in ("f4", "f8", "u1", "i1", "u2", "i2", "i4", "i8"))


class Block(NamedTuple):
    start: int  # the shard's number for the first row
    values: np.ndarray  # rows x features, C order, one of ROW_TYPES; valid until the next block
    weights: np.ndarray | None  # float64, one a row

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.values))


class Shard(Protocol):
    rows: int
    features: int
    resident: bool  # one block that stays in memory, with room for half its size again

    def blocks(self) -> Iterator[Block]: ...

    def per_row(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        """Zeros of shape (rows, *shape). Touch them a block's span at a time: they may lie on disk."""


class ArrayShard:
    """Rows that are in memory already. A fit may keep a rounded copy of up to `spare` times their size."""

    resident = True

    def __init__(self, values: np.ndarray, weights: np.ndarray | None = None, spare: float = 0.5) -> None:
        dtype = values.dtype.newbyteorder("=")
        values = np.ascontiguousarray(values, dtype if dtype in ROW_TYPES else np.float64)
        (self.rows, self.features), self.spare = values.shape, spare
        self._block = Block(0, values, None if weights is None else np.ascontiguousarray(weights, np.float64))

    def blocks(self) -> Iterator[Block]:
        if self.rows:
            yield self._block

    def per_row(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        return np.zeros((self.rows, *shape), dtype)
