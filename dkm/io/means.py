"""Column means for --missing mean, with the same bits however the rows are divided."""

import math

import numpy as np

from dkm.errors import InputError


def exact_sums(values: np.ndarray) -> np.ndarray:
    """A few rows whose columns add up, without any rounding, to those of `values`. NaN counts as 0.

    Adding and subtracting a large power of two rounds a column to a grid so coarse that its sum is exact.
    What the rounding left over goes round again.
    """
    rest = np.nan_to_num(values.astype(np.float64), copy=False)
    sums = [np.zeros(values.shape[1])]
    while (largest := np.abs(rest).max(axis=0, initial=0)).any():
        exponents = np.frexp(largest)[1] + len(rest).bit_length() + 1
        if exponents.max() >= np.finfo(np.float64).maxexp:
            raise InputError(f"values as large as {largest.max():g} cannot be averaged; rescale the column")
        power = np.ldexp(1.0, exponents)
        coarse = rest + power
        coarse -= power
        rest -= coarse
        sums.append(coarse.sum(axis=0))
    return np.array(sums)


def means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.array([math.fsum(column) for column in sums.T]) / counts


def fill_in(values: np.ndarray, fill: np.ndarray) -> None:
    np.copyto(values, fill, where=np.isnan(values))
