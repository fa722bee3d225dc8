"""Global normalization (Visalakshi & Thangavel 2009): the parameters, from the summaries of the columns."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from dkm.errors import InputError

# Squares of distances, and sums of them, must fit float64.
LARGEST, SMALLEST_RANGE = 1e130, 1e-130


@dataclass(frozen=True)
class Normalization:
    """A value v becomes (v - offset) * scale. Every array has one entry a feature.

    Distances do not depend on the offset, and subtracting a mean that an outlier has dragged away would
    round off the other rows. So the working space subtracts `anchor` instead, which costs no digits.
    """

    offset: np.ndarray
    scale: np.ndarray  # 0 for a constant column, except under "none"
    anchor: np.ndarray
    minimum: np.ndarray  # of the fitted rows, in original units
    maximum: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """From original units to the working space."""
        return (values - self.anchor) * self.scale

    def undo(self, points: np.ndarray) -> np.ndarray:
        return np.divide(points, self.scale, out=np.zeros_like(points), where=self.scale != 0) + self.anchor


Moments = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def normalization(
    name: str, low: np.ndarray, high: np.ndarray, angular: bool, moments: Moments
) -> Normalization:
    """`moments(anchor, scale)` gives each column's pooled mean and variance in that space.

    Angles do depend on the offset, so an `angular` metric works on the normalized values themselves.
    """
    constant, largest = low == high, np.maximum(-low, high)
    anchor, offset = np.clip(0.0, low, high), np.zeros_like(low)
    with np.errstate(all="ignore"):
        if name == "minmax":
            offset, scale = low, 1 / (high - low)
        elif name == "zscore":
            # A power of two brings every column near 1, so that no square overflows or vanishes.
            unit = np.ldexp(1.0, np.clip(-np.frexp(np.maximum(anchor - low, high - anchor))[1], -1020, 1020))
            mean, variance = moments(anchor, unit)
            constant = constant | (variance == 0)
            offset, scale = anchor + mean / unit, unit / np.sqrt(variance)
        elif name == "decimal":
            scale = np.array(
                [float(f"1e{-1 - Decimal(repr(value)).adjusted()}") for value in largest.tolist()]
            )
        elif name == "maxabs":
            scale = 1 / largest
        else:
            scale, anchor = np.ones_like(low), np.where(constant, low, 0.0)
        if name != "none":
            scale[constant] = 0
        result = Normalization(offset, scale, offset if angular else anchor, low, high)
        _check_range(result, constant)
    return result


def _check_range(result: Normalization, constant: np.ndarray) -> None:
    low, high = result.apply(result.minimum), result.apply(result.maximum)
    beyond = ~(np.maximum(-low, high) <= LARGEST) | ((result.scale == 0) & ~constant)
    if not constant.all() and not beyond.any() and np.max(high - low) < SMALLEST_RANGE:
        beyond = ~constant
    if beyond.any():
        column = int(beyond.argmax())
        raise InputError(
            f"feature {column + 1} runs from {result.minimum[column]:g} to {result.maximum[column]:g}, "
            "and its squares do not fit float64: "
            f"normalize it, or rescale it to between {SMALLEST_RANGE:g} and {LARGEST:g}"
        )
