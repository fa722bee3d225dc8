"""The centres in groups, rounded; and the scan of a tile of rows against one group."""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles2,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Ints3,
    inline,
    kernel,
)
from dkm.kernels.floors import (
    ERROR,
    FACTS,
    FAR,
    LENGTH,
    SQUARE,
    TINY,
    UNIT,
    WIDE,
    Coding,
    floor_under,
    round_point,
)
from dkm.kernels.lanes import (
    NATIVE,
    cast,
    dot,
    dot_each,
    load,
    maximum,
    minimum,
    reinterpret,
    signed,
    splat,
    splat_each,
    store,
    total,
    unsigned,
    where,
)
from dkm.kernels.rows import square
from dkm.kernels.tiles import PANEL, SUMS

TILE = 2 * NATIVE  # rows; few, as a group's last tile is partly empty
_AT_ONCE = SUMS // TILE  # centres
SLOT = FACTS  # what a scan needs besides a row's facts: its own centre
UP, DOWN = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)  # float32 bounds round the safe way
_FOUR_SHIFTS = np.uint32(0x80808080)


class Groups(NamedTuple):
    """The centres, in slots. Each run of `size` slots is a group."""

    exact: Doubles2
    coding: Coding
    size: int
    members: Ints  # slot -> centre
    slots: Ints  # centre -> slot
    homes: Ints  # slot -> group
    codes: Ints2  # (slot, word)
    panels: Ints3
    starts: Ints  # undo the shift of the rows' bytes
    facts: Floats2  # (slot, fact)
    drifts: Floats  # of each centre since the last pass
    group_drifts: Floats


@kernel
def code_group_centres(groups: Groups, before: Doubles2, fresh: bool, floats: Floats) -> None:
    """Round the centres that have moved since `before`, and note how far they have."""
    for group in range(len(groups.group_drifts)):
        groups.group_drifts[group] = 0
    for slot in range(len(groups.members)):
        centre, home = groups.members[slot], groups.homes[slot]
        codes, facts = groups.codes[slot], groups.facts[slot]
        moved = square(groups.exact[centre], before, signed(centre))
        groups.drifts[centre] = np.float32(np.sqrt(moved) * groups.coding.units) * UP + TINY
        groups.group_drifts[home] = max(groups.group_drifts[home], groups.drifts[centre])
        if moved > 0 or fresh:
            round_point(groups.exact[centre], groups.coding, signed(0), floats, codes, facts)
            facts[UNIT], facts[LENGTH], facts[ERROR] = -2 * facts[UNIT], -2 * facts[LENGTH], -2 * facts[ERROR]
            shifts = splat(np.int32(0), WIDE)
            for w in range(groups.coding.short_words, len(codes), WIDE):
                shifts = dot(shifts, _FOUR_SHIFTS, load(codes, w, WIDE), True)
            groups.starts[slot] = -total(shifts)
            for w in range(groups.panels.shape[1]):
                groups.panels[slot // PANEL, w, slot % PANEL] = codes[w]


@inline
def scan(groups: Groups, group: int, tile: Ints2, known: Floats2, floors: Floats2) -> tuple:
    """Write the floors of a tile under a group, but for each row's own centre. `known` has the rows' facts.

    Returns their least, their second least, and where the least is.
    """
    first = unsigned(group * groups.size)
    count = unsigned(min(groups.size, len(groups.members) - signed(first)))
    for c in range(unsigned(0), count, unsigned(_AT_ONCE)):
        sums = splat_each(groups.starts, first + c, _AT_ONCE, TILE)
        panel, column = groups.panels[(first + c) // unsigned(PANEL)], c % unsigned(PANEL)
        for w in range(unsigned(min(groups.coding.short_words, len(panel)))):
            sums = dot_each(panel, (w, column), load(tile, (w, 0), TILE), sums, False)
        for w in range(unsigned(groups.coding.short_words), unsigned(len(panel))):
            sums = dot_each(panel, (w, column), load(tile, (w, 0), TILE), sums, True)
        store(floors, (c, 0), sums)
    x = (
        load(known, (SQUARE, 0), TILE),
        load(known, (UNIT, 0), TILE),
        load(known, (LENGTH, 0), TILE),
        load(known, (ERROR, 0), TILE),
    )
    own = cast(load(known, (SLOT, 0), TILE), np.int32) - first
    least = second = splat(np.float32(FAR * FAR), TILE)
    best = number = splat(np.int32(0), TILE)
    for c in range(count):
        products = cast(reinterpret(load(floors, (c, 0), TILE), np.int32), np.float32)
        floor = where(own == number, np.inf, floor_under(products, x, groups.facts[first + c]))
        store(floors, (c, 0), floor)
        second, best = minimum(maximum(least, floor), second), where(floor < least, number, best)
        least, number = minimum(floor, least), number + 1
    return least, second, best
