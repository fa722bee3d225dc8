"""Rounding points to integers, each on its own scale, and the floor that this gives under a squared distance.

With x and c measured from an origin, X and C their roundings, and e the length of a rounding error,
x.c lies within e(x) |c| + |X| e(c) of X.C. Features that swing widely take an int16, the others an int8.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Floats, Floats2, Ints, Ints2, Longs, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import (
    Vector,
    cast,
    highest,
    load,
    magnitude,
    maximum,
    multiply_add,
    reinterpret,
    signed,
    splat,
    store,
    total,
)
from dkm.kernels.rows import STEP, Rows, fetch_before, selected

WIDE = 16  # features in a chunk, all of one integer type
SQUARE, UNIT, LENGTH, ERROR = range(4)  # the facts about a rounded point
FACTS = 4
BYTE_STEPS = 127  # at most, in the widest feature that takes a byte
SHORT_STEPS = 32000  # at most, in a point's length
# Floors are float32, in units that keep usual points far from overflow and underflow.
FAR, TINY = 2.0**60, np.float32(2.0**-40)
_SLACK = 2.0**-18  # of a squared length: more than all float32 rounding in a floor
_ROUNDER = np.float32(1.5 * 2**23)


class Coding(NamedTuple):
    origin: Doubles
    units: float  # per unit of distance
    places: Ints  # the first word of each chunk
    short_words: int  # those before it hold int16, the others bytes


@inline
def round_point(
    point: Doubles, coding: Coding, shift: int, floats: Floats, codes: Ints, facts: Floats
) -> None:
    """`shift` makes bytes unsigned."""
    squares = splat(0.0, STEP)
    for f in range(0, len(point), STEP):
        place = (load(point, f, STEP) - load(coding.origin, f, STEP)) * coding.units
        squares += place * place
        store(floats, f, cast(place, np.float32))
    length, peaks = np.sqrt(total(squares)), splat(np.float32(0), WIDE)
    for chunk in range(len(coding.places)):
        if coding.places[chunk] >= coding.short_words:
            peaks = maximum(peaks, magnitude(load(floats, chunk * WIDE, WIDE)))
    unit = np.float32(max(highest(peaks) * (1 / BYTE_STEPS), length * (1 / SHORT_STEPS), 2.0**-60))
    errors, per_unit = splat(np.float32(0), WIDE), np.float32(1) / unit
    for chunk in range(len(coding.places)):
        place, w = load(floats, chunk * WIDE, WIDE), coding.places[chunk]
        rounded = multiply_add(place, per_unit, _ROUNDER)
        miss = multiply_add(rounded - _ROUNDER, -unit, place)
        errors = multiply_add(miss, miss, errors)
        if w < coding.short_words:
            store(codes, w, cast(reinterpret(rounded, np.int32), np.int16))
        else:
            store(codes, w, cast(reinterpret(rounded, np.int32) + shift, np.int8))
    error = np.sqrt(total(errors)) * 1.01 + length * 2.0**-21
    facts[SQUARE], facts[UNIT] = length * length * (1 - _SLACK) - TINY, unit
    facts[LENGTH], facts[ERROR] = length + error, error
    if not length < FAR:  # no floor at all
        facts[SQUARE], facts[UNIT], facts[LENGTH], facts[ERROR] = -np.inf, 0, 0, 0


@kernel
def round_rows(
    rows: Rows, coding: Coding, codes: Ints2, facts: Floats2, point: Doubles, floats: Floats, turn: Longs
) -> None:
    for first, last in claims(turn, len(codes), 256):
        for row in range(first, last):
            fetch_before(rows, selected(rows, row), point, selected(rows, row + rows.ahead))
            round_point(point, coding, signed(128), floats, codes[row], facts[row])


@inline
def floor_under(product: Vector, x: Vector, c: Floats) -> Vector:
    """From X.C and the facts of one row or a tile. The centre's facts, but for its square, come times -2."""
    floor = multiply_add(x[ERROR], c[LENGTH], multiply_add(x[LENGTH], c[ERROR], x[SQUARE] + c[SQUARE]))
    return multiply_add(product * c[UNIT], x[UNIT], floor)


@inline
def lower_ceiling(ceiling: float, floor: float, x: Floats, c: Floats) -> float:
    """The ceiling over the squared distance that has this floor, if it is lower than the one given."""
    slack = (abs(x[SQUARE]) + abs(c[SQUARE])) * np.float32(4 * _SLACK) + np.float32(8 * TINY)
    new = floor - np.float32(2) * (x[ERROR] * c[LENGTH] + x[LENGTH] * c[ERROR]) + slack
    return new if new < ceiling else ceiling  # NaN where there is no floor
