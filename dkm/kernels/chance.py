"""Random numbers addressed by global row number, so that they do not depend on who holds the row."""

import numpy as np

from dkm.kernels.build import Doubles, Ints, ReadDoubles, inline, kernel


@inline
def uniform(key: int, number: int) -> float:
    """SplitMix64 (Steele, Lea & Flood 2014), as a number strictly between 0 and 1."""
    x = np.uint64(key) + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def fill_uniform(key: int, first: int, numbers: Doubles) -> None:
    for i in range(len(numbers)):
        numbers[i] = uniform(key, first + i)


@kernel
def draw_rows(
    key: int, first: int, squares: Doubles, labels: Ints, weights: ReadDoubles, rate: float, floors: Doubles
) -> int:
    """Draw each row with the chance weight * (rate * square + its cluster's floor).

    Returns their count. Their positions replace the first labels, and their new weights the first squares.
    """
    count = 0
    for row in range(len(labels)):
        weight = weights[row] if len(weights) else 1.0
        chance = min(1.0, weight * (rate * squares[row] + floors[labels[row]]))
        if uniform(key, first + row) < chance:
            labels[count], squares[count] = row, weight / chance
            count += 1
    return count
