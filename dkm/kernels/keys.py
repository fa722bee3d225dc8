"""Integers that stand for squared distances.

The bits of a float64 that is not negative, read as an integer, rise with its value. They are its `code`, and
their upper half is its `key`, which is at most a millionth short.
"""

import numpy as np

from dkm.kernels.build import inline
from dkm.kernels.lanes import Vector, cast, reinterpret


@inline
def code_of(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@inline
def key_of(value: float) -> int:
    return code_of(value) >> 32


@inline
def keys_of(values: Vector) -> Vector:
    return cast(reinterpret(values, np.int64) >> 32, np.int32)
