"""The screen for many features and many centres: bounds per group of centres (Yinyang, Ding et al. 2015).

Each row keeps an upper bound on the distance to its centre, and per group a lower bound on the distance to
the others. Only where they cross is a group scanned, in int8 or int16. With x and c measured from an origin,
X and C their roundings, and e the length of a rounding error, x.c <= X.C + e(x) |c| + |X| e(c). That gives a
floor under each squared distance, and a centre whose floor reaches the row's own is measured in float64.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles,
    Doubles2,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Ints3,
    Longs,
    Longs2,
    inline,
    kernel,
)
from dkm.kernels.lanes import (
    Vector,
    bits,
    cast,
    claims,
    highest,
    load,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    splat,
    sqrt,
    store,
    total,
    where,
)
from dkm.kernels.rows import STEP, Rows, fetch, request, square, weight
from dkm.kernels.tiles import PANEL, TILE, dots, gather_tile
from dkm.kernels.totals import Ledger, transfer

WIDE = 16  # float32 features at a time
SQUARE, UNIT, LENGTH, ERROR, SLOT, REACH = range(6)  # facts about a rounded point; the last two of rows only
FACTS = 6
# Bounds are float32, in units that keep them far from overflow; each operation rounds them the safe way.
FAR = 2.0**60
_UP, _DOWN, _TINY = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21), np.float32(2.0**-40)
_ROUNDER = np.float32(1.5 * 2**23)


class Groups(NamedTuple):
    """The centres, in slots. Each run of `size` slots is a group."""

    exact: Doubles2
    origin: Doubles
    units: float  # of the bounds, per unit of distance
    size: int
    members: Ints  # slot -> centre
    slots: Ints  # centre -> slot
    in_bytes: bool
    panels: Ints3
    starts: Ints
    facts: Floats2  # (slot, fact)
    drifts: Floats  # of each centre since the last pass
    group_drifts: Floats


class GroupScratch(NamedTuple):
    point: Doubles
    floats: Floats
    codes: Ints2  # (active row, word), with the facts in the last WIDE words so that a tile carries them
    facts: Floats2  # the same memory
    tile: Ints2
    tile_facts: Floats2  # its last lines
    floors: Floats2  # (slot in the group, row)
    active: Ints  # rows whose bounds cross
    before: Ints  # their labels before this pass
    squares: Doubles  # to their present centres
    listed: Ints  # those of them that need the group at hand
    counts: Longs  # groups scanned and centres measured, summed over rows


@inline
def _round(groups: Groups, point: Doubles, shift: int, scratch: GroupScratch, line: int) -> None:
    """Round a point to integers on its own scale. `shift` makes bytes unsigned."""
    floats, codes, facts = scratch.floats, scratch.codes, scratch.facts[line, -WIDE:]
    squares, peaks = splat(0.0, STEP), splat(0.0, STEP)
    for f in range(0, len(point), STEP):
        place = (load(point, f, STEP) - load(groups.origin, f, STEP)) * groups.units
        squares, peaks = multiply_add(place, place, squares), maximum(peaks, magnitude(place))
        store(floats, f, cast(place, np.float32))
    length = np.sqrt(total(squares))
    unit = np.float32(max(highest(peaks) / 127 if groups.in_bytes else length / 32000, 2.0**-60))
    errors, per_unit = splat(np.float32(0), WIDE), np.float32(1) / unit
    for f in range(0, len(floats), WIDE):
        place = load(floats, f, WIDE)
        rounded = multiply_add(place, per_unit, _ROUNDER)
        miss = multiply_add(rounded - _ROUNDER, -unit, place)
        errors = multiply_add(miss, miss, errors)
        if groups.in_bytes:
            store(codes, (line, f >> 2), cast(reinterpret(rounded, np.int32) + shift, np.int8))
        else:
            store(codes, (line, f >> 1), cast(reinterpret(rounded, np.int32), np.int16))
    error = np.sqrt(total(errors)) * 1.01 + length * 2.0**-21
    facts[SQUARE], facts[UNIT] = length * length * (1 - 2.0**-18) - _TINY, unit
    facts[LENGTH], facts[ERROR] = length + error, error
    if not length < FAR:  # no floor at all
        facts[SQUARE], facts[UNIT], facts[LENGTH], facts[ERROR] = -np.inf, 0, 0, 0


@inline
def _above(groups: Groups, squared: float) -> np.float32:
    return np.float32(np.sqrt(squared) * groups.units) * _UP + _TINY


@kernel
def code_group_centres(groups: Groups, before: Doubles2, fresh: bool, scratch: GroupScratch) -> None:
    """Round the centres that have moved since `before`, and note how far they have."""
    for group in range(len(groups.group_drifts)):
        groups.group_drifts[group] = 0
    for slot, centre in enumerate(groups.members):
        moved = square(groups.exact[centre], before, centre)
        groups.drifts[centre] = drift = _above(groups, moved)
        groups.group_drifts[slot // groups.size] = max(groups.group_drifts[slot // groups.size], drift)
        if moved == 0 and not fresh:
            continue
        _round(groups, groups.exact[centre], np.int64(0), scratch, np.int64(0))
        bytes_sum = 0
        for w in range(groups.panels.shape[1]):
            groups.panels[slot // PANEL, w, slot % PANEL] = code = scratch.codes[0, w]
            bytes_sum += np.int8(code) + np.int8(code >> 8) + np.int8(code >> 16) + (code >> 24)
        groups.starts[slot] = -128 * bytes_sum if groups.in_bytes else 0
        for fact in range(SLOT):
            groups.facts[slot, fact] = scratch.facts[0, fact - WIDE] * (1 if fact == SQUARE else -2)


@inline
def _crosses(lower: Floats2, row: int, reach: np.float32) -> bool:
    crossed = 0
    for g in range(0, lower.shape[1], STEP):
        crossed |= bits(load(lower, (row, g), STEP) > reach) ^ 0xFF
    return crossed != 0


@inline
def _loosen(
    groups: Groups, first: int, last: int, labels: Ints, upper: Floats, lower: Floats2, active: Ints
) -> int:
    """Allow for the centres' drift, and list the rows whose bounds now cross."""
    count = 0
    for row in range(first, last):
        upper[row] = reach = (upper[row] + groups.drifts[labels[row]]) * _UP
        for g in range(0, lower.shape[1], STEP):
            store(lower, (row, g), (load(lower, (row, g), STEP) - load(groups.group_drifts, g, STEP)) * _DOWN)
        active[count] = row
        count += _crosses(lower, row, reach)
    return count


@inline
def _floor(
    least: Vector, product: Vector, slot: int, groups: Groups, x: tuple, floors: Floats2, line: int
) -> Vector:
    c = groups.facts[slot]
    floor = multiply_add(x[ERROR], c[LENGTH], multiply_add(x[LENGTH], c[ERROR], x[SQUARE] + c[SQUARE]))
    floor = multiply_add(cast(product, np.float32) * c[UNIT], x[UNIT], floor)
    floor = where(x[SLOT] == np.float32(slot), np.inf, floor)
    store(floors, (line, 0), floor)
    return minimum(least, floor)


@inline
def _scan(groups: Groups, group: int, scratch: GroupScratch) -> Vector:
    """Write the floors of a tile against a group, leaving out each row's own centre. Returns their least."""
    least, facts, floors = splat(np.float32(FAR * FAR), TILE), scratch.tile_facts, scratch.floors
    first = group * groups.size
    for c in range(first, min(first + groups.size, len(groups.members)), PANEL):
        if groups.in_bytes:
            s = dots(scratch.tile, groups.panels, c // PANEL, groups.starts, True)
        else:
            s = dots(scratch.tile, groups.panels, c // PANEL, groups.starts, False)
        x = (
            load(facts, (SQUARE, 0), TILE),
            load(facts, (UNIT, 0), TILE),
            load(facts, (LENGTH, 0), TILE),
            load(facts, (ERROR, 0), TILE),
            load(facts, (SLOT, 0), TILE),
        )
        line = c - first
        least = _floor(
            _floor(least, s[0], c, groups, x, floors, line), s[1], c + 1, groups, x, floors, line + 1
        )
        least = _floor(
            _floor(least, s[2], c + 2, groups, x, floors, line + 2), s[3], c + 3, groups, x, floors, line + 3
        )
        least = _floor(
            _floor(least, s[4], c + 4, groups, x, floors, line + 4), s[5], c + 5, groups, x, floors, line + 5
        )
        least = _floor(
            _floor(least, s[6], c + 6, groups, x, floors, line + 6), s[7], c + 7, groups, x, floors, line + 7
        )
    return least


@inline
def _below(groups: Groups, squared: float) -> np.float32:
    return np.float32(min(np.sqrt(squared) * groups.units, FAR)) * _DOWN - _TINY


@inline
def _contest(
    groups: Groups, group: int, line: int, lane: int, labels: Ints, lower: Floats2, scratch: GroupScratch
) -> None:
    """Measure the centres of a group whose floors reach a row's own centre, and keep the nearest."""
    row, facts, first = scratch.active[line], scratch.facts[line, -WIDE:], group * groups.size
    label, least, reach = labels[row], scratch.squares[line], facts[REACH]
    lower[row, group], rest = FAR, np.float32(FAR * FAR)
    for slot in range(first, min(first + groups.size, len(groups.members))):
        floor = scratch.floors[slot - first, lane]
        if floor > reach * reach or floor == np.inf:
            rest = min(rest, floor)
            continue
        scratch.counts[1] += 1
        loser = groups.members[slot]
        distance = square(scratch.point, groups.exact, loser)
        if distance < least or (distance == least and loser < label):
            label, loser, least, distance = loser, label, distance, least
            reach = _above(groups, least)
        if loser >= 0:
            home = np.uint32(groups.slots[loser]) // np.uint32(groups.size)
            lower[row, home] = min(lower[row, home], _below(groups, distance))
    lower[row, group] = min(lower[row, group], np.sqrt(rest) * _DOWN)
    labels[row], scratch.squares[line] = label, least
    facts[REACH], facts[SLOT] = reach, groups.slots[label] if label >= 0 else -1


@kernel
def label_by_groups(
    rows: Rows,
    groups: Groups,
    labels: Ints,
    upper: Floats,
    lower: Floats2,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: GroupScratch,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if there are any. Fresh rows have no label."""
    point, active, listed = scratch.point, scratch.active, scratch.listed
    group_count = -(-len(groups.members) // groups.size)
    facts_at = scratch.codes.shape[1] - WIDE
    for first, last in claims(turn, len(labels), len(active)):
        if fresh:
            for row in range(first, last):
                active[row - first], labels[row] = row, -1
                for g in range(lower.shape[1]):
                    lower[row, g] = 0 if g < group_count else np.inf
        loose = last - first if fresh else _loosen(groups, first, last, labels, upper, lower, active)

        count = 0
        for line in range(loose):
            row = active[line]
            request(rows, active[min(line + 3, loose - 1)])
            fetch(rows, row, point)
            label = labels[row]
            least = np.inf if fresh else square(point, groups.exact, label)
            upper[row] = reach = _above(groups, least)
            if _crosses(lower, row, reach):
                _round(groups, point, np.int64(128), scratch, count)
                scratch.facts[count, facts_at + REACH] = reach
                scratch.facts[count, facts_at + SLOT] = -1 if fresh else groups.slots[label]
                active[count], scratch.before[count], scratch.squares[count] = row, label, least
                count += 1

        for group in range(group_count if count else 0):
            needed = 0
            for line in range(count):
                listed[needed] = line
                needed += not lower[active[line], group] > upper[active[line]]
            scratch.counts[0] += needed
            for start in range(0, needed, TILE):
                gather_tile(scratch.codes, listed, start, len(scratch.tile), scratch.tile)
                floors, reaches = _scan(groups, group, scratch), load(scratch.tile_facts, (REACH, 0), TILE)
                store(scratch.tile_facts, (SQUARE, 0), sqrt(maximum(floors, 0)) * _DOWN)
                present = min(TILE, needed - start)
                for lane in range(present):
                    lower[active[listed[start + lane]], group] = scratch.tile_facts[SQUARE, lane]
                contested = ~bits(floors > reaches * reaches) & ((1 << present) - 1)
                while contested:
                    lane = lowest_bit(contested)
                    contested &= contested - 1
                    line = listed[start + lane]
                    if contested:
                        request(rows, active[listed[start + lowest_bit(contested)]])
                    fetch(rows, active[line], point)
                    _contest(groups, group, line, lane, labels, lower, scratch)
                    upper[active[line]] = scratch.facts[line, facts_at + REACH]

        for line in range(count if len(totals) else 0):
            row = active[line]
            if labels[row] != scratch.before[line]:
                fetch(rows, row, point)
                transfer(point, weight(rows, row), scratch.before[line], labels[row], ledger, totals)
