"""A hash of all rows that does not depend on who holds them: the sum of one for each numbered row."""

from typing import Any

import numpy as np

from dkm.kernels.build import Doubles, Longs, Longs2, inline, kernel
from dkm.kernels.chance import uniform
from dkm.kernels.claims import claims
from dkm.kernels.rows import RUN, Rows, fetch, weight


@inline
def _bits(value: float) -> Any:
    bits = np.float64(value + 0.0).view(np.uint64)  # -0.0 is 0.0
    return bits ^ (bits >> np.uint64(32))  # a product only carries upwards, and the low bits are often 0


@kernel
def add_hashes(rows: Rows, number: int, keys: Longs, total: Longs2, point: Doubles, turn: Longs) -> None:
    """`number` is the first row's. `keys` are odd, one a feature, so that no change of one value is lost."""
    for first, last in claims(turn, len(rows.raw), RUN):
        for row in range(first, last):
            fetch(rows, row, point)
            content = _bits(weight(rows, row))
            for f in range(len(point)):
                content += _bits(point[f]) * np.uint64(keys[f])
            total[0, 0] += np.int64(uniform(content, number + row) * 2.0**53)
