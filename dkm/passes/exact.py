"""The fixed-point formats of exact totals. They follow from global facts, so all ranks agree on them."""

import math
from functools import lru_cache

import numpy as np

from dkm.kernels import team
from dkm.kernels.team import aligned
from dkm.kernels.totals import BASE, BIAS, CARRY, DIGIT, PLACE, SHRINK, TALLY, Ledger, add_values, divide

# A sum keeps 40 bits of the smallest value that is not 0, and from 64 to 220 bits of the largest.
_BITS_OF_SMALLEST, _FEWEST_BITS, _MOST_BITS = 40, 64, 220
NO_LEDGER = Ledger(np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int64))  # for labels alone
NO_TOTALS = np.empty((0, 0), np.int64)
_PLACES, _ONE = np.arange(1, TALLY), np.ones(1)


def digit_bits(count: int) -> int:
    """As many as can be added `count` times in an int64, and as float64 can cut off in one step."""
    return min(50, 62 - count.bit_length())


def ruler(largest: float, count: int) -> np.ndarray:
    """For a tally of up to `count` numbers from 0 to `largest`."""
    return _ruler(digit_bits(count), max(math.frexp(largest)[1], -1000))


@lru_cache(64)
def _ruler(bits: int, top: int) -> np.ndarray:
    lines = aligned((6, TALLY), np.float64)
    lines[SHRINK], lines[BASE], lines[BIAS] = math.ldexp(1, -top), 1 << bits, 2.0**52
    lines[DIGIT, :-1] = np.ldexp(1.0, bits * _PLACES)
    lines[CARRY, 1:-1] = lines[DIGIT, :-2]
    lines[PLACE, :-1] = np.ldexp(1.0, top - bits * _PLACES)
    lines[BIAS, -1] += 1  # the last lane counts
    return lines


def read_tallies(tallies: np.ndarray, ruler: np.ndarray) -> np.ndarray:
    return (tallies * ruler[PLACE]).sum(axis=-1)


def ledger(largest: np.ndarray, heaviest: float, spread_bits: int, count: int) -> Ledger:
    """For `count` points whose weighted values reach `largest * heaviest` and span `spread_bits` octaves."""
    bits = digit_bits(count)
    limbs = -(-min(max(spread_bits + _BITS_OF_SMALLEST, _FEWEST_BITS), _MOST_BITS) // bits)
    units = np.frexp(largest * heaviest)[1] - bits * np.arange(1, limbs + 1)[:, None]
    rounders = np.ldexp(1.5, np.maximum(units + 52, -1020), out=aligned(units.shape, np.float64))
    weights, one = ruler(heaviest, count), aligned((1, TALLY), np.int64)
    add_values(_ONE, np.empty(0, np.int32), weights, one)
    return Ledger(rounders, weights, one[0])


def octaves(largest: np.ndarray | float, smallest: np.ndarray | float) -> int:
    return int(np.max(np.frexp(largest)[1] - np.frexp(np.minimum(smallest, largest))[1]))


def line_length(ledger: Ledger) -> int:
    return ledger.rounders.size + TALLY


def means(
    totals: np.ndarray, ledger: Ledger, otherwise: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean and mass. One without mass gets its line of `otherwise`."""
    result, masses = aligned(otherwise.shape, np.float64), np.empty(len(totals))
    team.run(divide, (totals, ledger, otherwise, result, masses), [()] * team.worth(threads, 2 * totals.size))
    return result, masses
