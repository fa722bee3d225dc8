"""Floors and levels for scattered pairs of a row and a centre.

Each step is a short loop over all pairs of a group, since one long chain for each pair takes twice the time.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Bytes, Bytes2, Floats, Ints, Ints2, Longs, apart, inline
from dkm.kernels.candidates import CEILING, TOP
from dkm.kernels.floors import ERROR, FACTS, LENGTH, SQUARE, UNIT, WIDE, floor_under
from dkm.kernels.groups import DOWN
from dkm.kernels.lanes import (
    HAS_COMPRESS,
    NATIVE,
    Vector,
    add_neighbours,
    bits,
    cast,
    count_bits,
    dot,
    first_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    set_bits,
    signed,
    splat,
    sqrt,
    store,
    transpose,
    truth,
    unsigned,
)

GROUP = 64  # centres, whose levels fill a cache line
START = FACTS  # one more fact of a centre
BASE = CEILING + 1  # one more fact of a row
_SET_BITS = np.array(
    [([i for i in range(8) if byte >> i & 1] + [0] * 8)[:8] for byte in range(256)], np.uint8
)


class Pairs(NamedTuple):
    """Those past the count are worked on too, to no effect."""

    lines: Ints
    slots: Ints
    bases: Floats
    sums: Ints  # four to a pair
    floors: Floats
    levels: Bytes
    row_facts: Ints2  # (fact, lane)
    centre_facts: Ints2


@inline
def levels_of(floors: Vector, bases: Vector, per_unit: float) -> Vector:
    """`set_level` on lanes."""
    height = sqrt(maximum(floors, 0)) * (DOWN * np.float32(per_unit)) - bases
    return cast(minimum(maximum(height, 0), TOP), np.int32)


@inline
def _list_bits(due: int, places: Bytes, end: int) -> None:
    """A loop over the bits that are set would be mispredicted."""
    if HAS_COMPRESS:
        store(places, end, set_bits(due))
        return
    for first in range(0, GROUP, 8):
        byte = due >> first & 255
        store(places, end, load(_SET_BITS, (byte, 0), 8) + first)
        end += unsigned(count_bits(byte))


@apart
def list_pairs(due: Longs, real: int, first_slot: int, pairs: Pairs) -> int:
    """From the bits of each line that are also `real`. Returns their count."""
    end, places = unsigned(0), pairs.levels
    for line in range(unsigned(len(due))):
        _list_bits(due[line] & real, places, end)
        at, end = end, end + unsigned(count_bits(due[line] & real))
        while True:  # nearly always once
            store(pairs.lines, at, splat(np.int32(line), WIDE))
            at += unsigned(WIDE)
            if at >= end:
                break
    store(pairs.lines, end, splat(np.int32(0), WIDE))
    store(places, end, splat(np.uint8(0), WIDE))
    for i in range(0, signed(end), WIDE):
        store(pairs.slots, i, cast(load(places, i, WIDE), np.int32) + first_slot)
    return signed(end)


@inline
def _four(codes: Ints2, which: Ints, i: int) -> tuple:
    return (
        codes[unsigned(which[unsigned(i)])],
        codes[unsigned(which[unsigned(i + 1)])],
        codes[unsigned(which[unsigned(i + 2)])],
        codes[unsigned(which[unsigned(i + 3)])],
    )


@inline
def _step(sums: tuple, x: tuple, c: tuple, w: int, in_bytes: bool) -> tuple:
    return (
        dot(sums[0], load(x[0], w, WIDE), load(c[0], w, WIDE), in_bytes),
        dot(sums[1], load(x[1], w, WIDE), load(c[1], w, WIDE), in_bytes),
        dot(sums[2], load(x[2], w, WIDE), load(c[2], w, WIDE), in_bytes),
        dot(sums[3], load(x[3], w, WIDE), load(c[3], w, WIDE), in_bytes),
    )


@inline
def _in_fours(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    return add_neighbours(add_neighbours(a, b), add_neighbours(c, d))


@apart
def multiply(of_rows: Ints2, of_centres: Ints2, short_words: int, pairs: Pairs, count: int) -> None:
    """The codes of four pairs at a time, since each sum waits for its last step."""
    zeros = splat(np.int32(0), WIDE)
    for i in range(0, count, 4):
        x, c = _four(of_rows, pairs.lines, i), _four(of_centres, pairs.slots, i)
        sums, w = (zeros, zeros, zeros, zeros), signed(0)
        while w < short_words:
            sums, w = _step(sums, x, c, w, truth(False)), w + WIDE
        while w < of_rows.shape[1]:
            sums, w = _step(sums, x, c, w, truth(True)), w + WIDE
        store(pairs.sums, 4 * i, _in_fours(*sums))


@inline
def _facts(words: Ints2) -> Vector:
    return (
        reinterpret(load(words, (SQUARE, 0), WIDE), np.float32),
        reinterpret(load(words, (UNIT, 0), WIDE), np.float32),
        reinterpret(load(words, (LENGTH, 0), WIDE), np.float32),
        reinterpret(load(words, (ERROR, 0), WIDE), np.float32),
    )


@apart
def find_floors(of_rows: Ints2, of_centres: Ints2, pairs: Pairs, count: int) -> None:
    """From the sums, and these facts."""
    x, c, sums = pairs.row_facts, pairs.centre_facts, pairs.sums
    for i in range(0, count, WIDE):
        for lane in range(0, WIDE, NATIVE):
            transpose(of_rows, pairs.lines, i + lane, 0, x[: BASE + 1], lane)
            transpose(of_centres, pairs.slots, i + lane, 0, c[: START + 1], lane)
        products = load(c, (START, 0), WIDE) + _in_fours(
            load(sums, 4 * i, WIDE),
            load(sums, 4 * i + WIDE, WIDE),
            load(sums, 4 * i + 2 * WIDE, WIDE),
            load(sums, 4 * i + 3 * WIDE, WIDE),
        )
        store(pairs.bases, i, load(x, (BASE, 0), WIDE))
        store(pairs.floors, i, floor_under(cast(products, np.float32), _facts(x), _facts(c)))


@apart
def set_levels(levels: Bytes2, per_unit: float, pairs: Pairs, count: int) -> int:
    """Lists the pairs that stay at level 0 in place of the sums, and returns their count."""
    found, low = pairs.levels, unsigned(0)
    for i in range(0, count, WIDE):
        own = levels_of(load(pairs.floors, i, WIDE), load(pairs.bases, i, WIDE), per_unit)
        store(found, i, cast(own, np.uint8))
    for i in range(unsigned(count)):
        levels[unsigned(pairs.lines[i]), unsigned(pairs.slots[i])] = found[i]
    for i in range(0, count, GROUP):
        zeros = bits(load(found, i, GROUP) == 0) & first_bits(min(GROUP, count - i))
        while zeros:
            pairs.sums[low], zeros = i + lowest_bit(zeros), zeros & zeros - 1
            low += unsigned(1)
    return signed(low)
