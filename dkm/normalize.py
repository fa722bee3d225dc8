"""Global normalization (Visalakshi & Thangavel 2009)."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Normalization:
    """A value v becomes (v - offset) * scale. Every array has one entry a feature.

    Distances do not depend on the offset, and subtracting a mean that an outlier has dragged away would
    round off the other rows. So the kernels subtract `anchor` instead, which costs no digits.
    """

    offset: np.ndarray
    scale: np.ndarray  # 0 for a constant column, except under "none"
    anchor: np.ndarray
    minimum: np.ndarray  # of the fitted rows, in original units
    maximum: np.ndarray
