"""This rank's usable rows, in blocks. A shard knows nothing of ranks, and may be empty."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

# The kernels read these as they lie; anything else is converted to float64 first.
ROW_TYPES = tuple(np.dtype(code) for code in ("f4", "f8", "u1", "i1", "u2", "i2", "i4", "i8"))


def row_type(values: np.ndarray) -> np.dtype:
    dtype = values.dtype.newbyteorder("=")
    return dtype if dtype in ROW_TYPES else np.dtype(np.float64)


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
    resident: bool  # one block that stays in memory
    spare_bytes: float  # if so, what a fit may fill with samples and rounded rows

    def blocks(self) -> Iterator[Block]: ...

    def per_row(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        """Zeros of shape (rows, *shape). Touch them a block's span at a time: they may lie on disk."""


class ArrayShard:
    """Rows that are in memory already, with `spare` times their size to spare."""

    resident = True

    def __init__(self, values: np.ndarray, weights: np.ndarray | None = None, spare: float = 0.5) -> None:
        values = np.ascontiguousarray(values, row_type(values))
        (self.rows, self.features), self.spare_bytes = values.shape, spare * values.nbytes
        self._block = Block(0, values, None if weights is None else np.ascontiguousarray(weights, np.float64))

    def blocks(self) -> Iterator[Block]:
        if self.rows:
            yield self._block

    def per_row(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        return np.zeros((self.rows, *shape), dtype)
