"""The screen for many features and many centres: bounds per group of centres (Yinyang, Ding et al. 2015).

Each row keeps an upper bound on the distance to its centre, and per group a lower bound on the distance to
the others. Only where they cross is a group scanned for floors. A centre whose floor lies under the row's
lowest ceiling is a candidate, and float64 decides if more than one is left.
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
    lower_ceiling,
    round_point,
)
from dkm.kernels.lanes import (
    Vector,
    bits,
    cast,
    claims,
    dot,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    total,
    where,
)
from dkm.kernels.rows import STEP, Rows, fetch, fetch_before, square, weight
from dkm.kernels.tiles import PANEL, TILE, add_word, begin, gather_tile
from dkm.kernels.totals import Ledger, transfer

SLOT, CEILING = (
    FACTS,
    FACTS + 1,
)  # what a pass adds to a row's facts: its own centre, and the lowest ceiling yet
_BOUND, _SECOND, _BEST = range(3)  # after a scan, its results replace the tile's facts
MOST_CANDIDATES = 16
_FOUR_SHIFTS = np.uint32(0x80808080)
_UP, _DOWN = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)  # float32 bounds round the safe way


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


class Piece(NamedTuple):
    """What is kept of each row."""

    codes: Ints2
    facts: Floats2
    labels: Ints
    upper: Floats
    lower: Floats2  # (row, group)


class GroupScratch(NamedTuple):
    """A `line` is a row's position in the run that the thread has claimed."""

    point: Doubles
    facts: Floats2  # (line, fact)
    fact_words: Ints2  # the same memory
    tile: Ints2
    tile_facts: Floats2
    tile_fact_words: Ints2
    floors: Floats2  # (slot in the group, lane)
    active: Ints  # lines whose bounds cross
    listed: Ints  # those of them that need the step at hand
    counts: Ints  # of each line's candidates
    candidates: Ints2  # (line, number) -> slot
    candidate_floors: Floats2
    work: Longs  # groups scanned and centres measured, summed over rows


@inline
def _root_below(floor: float) -> float:
    return np.sqrt(min(max(np.float32(floor), np.float32(0)), np.float32(FAR * FAR))) * _DOWN


@kernel
def code_group_centres(groups: Groups, before: Doubles2, fresh: bool, floats: Floats) -> None:
    """Round the centres that have moved since `before`, and note how far they have."""
    for group in range(len(groups.group_drifts)):
        groups.group_drifts[group] = 0
    for slot in range(len(groups.members)):
        centre, home, codes, facts = (
            groups.members[slot],
            groups.homes[slot],
            groups.codes[slot],
            groups.facts[slot],
        )
        moved = square(groups.exact[centre], before, np.int64(centre))
        groups.drifts[centre] = np.float32(np.sqrt(moved) * groups.coding.units) * _UP + TINY
        groups.group_drifts[home] = max(groups.group_drifts[home], groups.drifts[centre])
        if moved > 0 or fresh:
            round_point(groups.exact[centre], groups.coding, np.int64(0), floats, codes, facts)
            facts[UNIT], facts[LENGTH], facts[ERROR] = -2 * facts[UNIT], -2 * facts[LENGTH], -2 * facts[ERROR]
            shifts = splat(np.int32(0), WIDE)
            for w in range(groups.coding.short_words, len(codes), WIDE):
                shifts = dot(shifts, _FOUR_SHIFTS, load(codes, w, WIDE), True)
            groups.starts[slot] = -total(shifts)
            for w in range(groups.panels.shape[1]):
                groups.panels[slot // PANEL, w, slot % PANEL] = codes[w]


@inline
def _crosses(lower: Floats, reach: float) -> bool:
    crossed = 0
    for g in range(0, len(lower), STEP):
        crossed |= bits(load(lower, g, STEP) <= reach)
    return crossed != 0


@inline
def _loosen(groups: Groups, run: Piece, active: Ints) -> int:
    """Allow for the centres' drift, and list the rows whose bounds now cross."""
    count = 0
    for line in range(len(run.labels)):
        lower = run.lower[line]
        run.upper[line] = reach = (run.upper[line] + groups.drifts[run.labels[line]]) * _UP
        for g in range(0, len(lower), STEP):
            store(lower, g, (load(lower, g, STEP) - load(groups.group_drifts, g, STEP)) * _DOWN)
        active[count] = line
        count += _crosses(lower, reach)
    return count


@inline
def _enter(groups: Groups, run: Piece, fresh: bool, loose: int, scratch: GroupScratch) -> None:
    """Make each active row's own centre its first candidate, which tightens its upper bound."""
    active, own_products = scratch.active, scratch.listed
    for number in range(0 if fresh else loose):
        line, upcoming = np.uint32(active[number]), active[min(number + 16, loose - 1)]
        slot, products = np.uint32(groups.slots[np.uint32(run.labels[line])]), splat(np.int32(0), WIDE)
        prefetch(run.facts, (upcoming, 0))
        for w in range(0, run.codes.shape[1], WIDE):
            prefetch(run.codes, (upcoming, w))
            x, c = load(run.codes, (line, w), WIDE), load(groups.codes, (slot, w), WIDE)
            products = dot(products, x, c, w >= groups.coding.short_words)
        own_products[number] = total(products) + groups.starts[slot]
    for number in range(loose):
        line = np.uint32(active[number])
        known, facts = run.facts[line], scratch.facts[line]
        slot, floor, ceiling = -1, np.float32(0), run.upper[line] * run.upper[line] * _UP
        if not fresh:
            slot = groups.slots[np.uint32(run.labels[line])]
            floor = floor_under(np.float32(own_products[number]), known, groups.facts[np.uint32(slot)])
            ceiling = lower_ceiling(ceiling, floor, known, groups.facts[np.uint32(slot)])
        store(facts, 0, load(known, 0, FACTS))
        facts[SLOT], facts[CEILING], run.upper[line] = slot, ceiling, np.sqrt(ceiling) * _UP
        scratch.candidates[line, 0], scratch.candidate_floors[line, 0], scratch.counts[line] = (
            slot,
            floor,
            not fresh,
        )


@inline
def _rank(
    leaders: tuple, products: Vector, slot: int, x: tuple, facts: Floats2, floors: Floats2, c: int
) -> tuple:
    least, second, best = leaders
    floor = where(x[SLOT] == slot, np.inf, floor_under(cast(products, np.float32), x, facts[np.uint64(slot)]))
    store(floors, (c, 0), floor)
    return minimum(floor, least), minimum(maximum(least, floor), second), where(floor < least, c, best)


@inline
def _scan(groups: Groups, group: int, scratch: GroupScratch) -> tuple:
    """Write the floors of a tile under a group, leaving out each row's own centre.

    Returns their least, their second least, and where the least is.
    """
    first, tile, known, floors = group * groups.size, scratch.tile, scratch.tile_facts, scratch.floors
    far = splat(np.float32(FAR * FAR), TILE)
    leaders = far, far, splat(np.int32(0), TILE)
    for c in range(0, min(groups.size, len(groups.members) - first), PANEL):
        sums, panel = begin(groups.starts, np.uint64(first + c)), groups.panels[(first + c) // PANEL]
        for w in range(np.uint64(min(groups.coding.short_words, len(panel)))):
            sums = add_word(sums, tile, panel, w, False)
        for w in range(np.uint64(groups.coding.short_words), np.uint64(len(panel))):
            sums = add_word(sums, tile, panel, w, True)
        x = (
            load(known, (SQUARE, 0), TILE),
            load(known, (UNIT, 0), TILE),
            load(known, (LENGTH, 0), TILE),
            load(known, (ERROR, 0), TILE),
            cast(load(known, (SLOT, 0), TILE), np.int32),
        )
        leaders = _rank(leaders, sums[0], first + c, x, groups.facts, floors, c)
        leaders = _rank(leaders, sums[1], first + c + 1, x, groups.facts, floors, c + 1)
        leaders = _rank(leaders, sums[2], first + c + 2, x, groups.facts, floors, c + 2)
        leaders = _rank(leaders, sums[3], first + c + 3, x, groups.facts, floors, c + 3)
        leaders = _rank(leaders, sums[4], first + c + 4, x, groups.facts, floors, c + 4)
        leaders = _rank(leaders, sums[5], first + c + 5, x, groups.facts, floors, c + 5)
        leaders = _rank(leaders, sums[6], first + c + 6, x, groups.facts, floors, c + 6)
        leaders = _rank(leaders, sums[7], first + c + 7, x, groups.facts, floors, c + 7)
    return leaders


@inline
def _is_open(line: int, scratch: GroupScratch) -> bool:
    """Whether only float64 can choose among a row's candidates."""
    ceiling, rivals = scratch.facts[line, CEILING], 0
    for number in range(scratch.counts[line]):
        rivals += scratch.candidate_floors[line, number] <= ceiling
    return rivals > 1 or ceiling == np.inf


@inline
def _settle(groups: Groups, run: Piece, line: int, measure: bool, scratch: GroupScratch) -> None:
    """Keep a row's nearest candidate, and leave the others to its lower bounds. To `measure` needs its point."""
    facts, slots, floors = scratch.facts[line], scratch.candidates[line], scratch.candidate_floors[line]
    winner, label, least = -1, -1, np.inf
    for number in range(scratch.counts[line]):
        if floors[number] <= facts[CEILING] and not measure:
            winner = number
        elif floors[number] <= facts[CEILING]:
            centre = np.int64(groups.members[slots[number]])
            distance = square(scratch.point, groups.exact, centre)
            scaled = np.float32(distance * groups.coding.units * groups.coding.units)
            floors[number] = min(scaled, np.float32(FAR * FAR)) * _DOWN - TINY
            scratch.work[1] += 1
            if distance < least or (distance == least and centre < label):
                winner, label, least = number, centre, distance
                facts[CEILING] = min(facts[CEILING], scaled * _UP + TINY)
    for number in range(scratch.counts[line]):
        if number != winner:
            home = groups.homes[slots[number]]
            run.lower[line, home] = min(run.lower[line, home], _root_below(floors[number]))
    slots[0], floors[0], scratch.counts[line] = slots[winner], floors[winner], winner >= 0
    facts[SLOT] = slots[0] if winner >= 0 else -1


@inline
def _contest(
    rows: Rows, row: int, groups: Groups, group: int, run: Piece, line: int, lane: int, scratch: GroupScratch
) -> None:
    """Nominate the centres of a group whose floors lie under a row's ceiling."""
    first, facts, floors = group * groups.size, scratch.facts[line], scratch.floors
    best, rest = scratch.tile_fact_words[_BEST, lane], scratch.tile_facts[_SECOND, lane]
    facts[CEILING] = lower_ceiling(facts[CEILING], floors[best, lane], facts, groups.facts[first + best])
    contenders = range(np.int64(best), best + 1)
    if rest <= facts[CEILING] or facts[CEILING] >= FAR * FAR:
        contenders, rest = range(min(groups.size, len(groups.members) - first)), np.float32(np.inf)
    run.lower[line, group] = FAR
    for c in contenders:
        floor, count = floors[c, lane], scratch.counts[line]
        if floor > facts[CEILING] or floor == np.inf:
            rest = min(rest, floor)
            continue
        scratch.candidates[line, count], scratch.candidate_floors[line, count] = first + c, floor
        scratch.counts[line] = count + 1
        if count + 1 == MOST_CANDIDATES:
            fetch(rows, row, scratch.point)
            _settle(groups, run, line, True, scratch)
    run.lower[line, group] = min(run.lower[line, group], _root_below(rest))
    run.upper[line] = np.sqrt(facts[CEILING]) * _UP


@kernel
def label_by_groups(
    rows: Rows,
    groups: Groups,
    piece: Piece,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: GroupScratch,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if there are any. Fresh rows have no label."""
    active, listed, group_count = scratch.active, scratch.listed, groups.homes[-1] + 1
    for first, last in claims(turn, len(piece.labels), len(active)):
        span = slice(first, last)
        run = Piece(
            piece.codes[span], piece.facts[span], piece.labels[span], piece.upper[span], piece.lower[span]
        )
        for line in range(last - first if fresh else 0):
            active[line], run.labels[line], run.upper[line] = line, -1, np.inf
            for group in range(run.lower.shape[1]):
                run.lower[line, group] = 0 if group < group_count else np.inf
        loose = last - first if fresh else _loosen(groups, run, active)
        _enter(groups, run, fresh, loose, scratch)

        for group in range(group_count):
            needed = 0
            for line in active[:loose]:
                listed[needed] = line
                needed += run.lower[np.uint32(line), group] <= run.upper[np.uint32(line)]
            scratch.work[0] += needed
            for start in range(0, needed, TILE):
                present = min(TILE, needed - start)
                for lane in range(present, TILE):
                    listed[start + lane] = listed[start]
                gather_tile(run.codes, listed, start, run.codes.shape[1], scratch.tile)
                gather_tile(scratch.fact_words, listed, start, np.int64(CEILING + 1), scratch.tile_fact_words)
                least, second, best = _scan(groups, group, scratch)
                contested = bits(least <= load(scratch.tile_facts, (CEILING, 0), TILE)) & ((1 << present) - 1)
                store(scratch.tile_facts, (_BOUND, 0), (sqrt(maximum(least, 0)) * _DOWN, second, best))
                for lane in range(present):
                    run.lower[np.uint32(listed[start + lane]), group] = scratch.tile_facts[_BOUND, lane]
                while contested:
                    lane = lowest_bit(contested)
                    contested &= contested - 1
                    line = np.int64(listed[start + lane])
                    _contest(rows, first + line, groups, group, run, line, lane, scratch)

        needed = 0
        for line in active[:loose]:
            listed[needed] = line
            needed += (scratch.counts[line] != 1) | (
                groups.members[scratch.candidates[line, 0]] != run.labels[line]
            )
        for number in range(needed):
            line = np.int64(listed[number])
            measure, before = _is_open(line, scratch), np.int64(run.labels[line])
            if measure or len(totals):
                fetch_before(rows, first + line, scratch.point, first + listed[min(number + 2, needed - 1)])
            _settle(groups, run, line, measure, scratch)
            run.labels[line] = label = (
                groups.members[scratch.candidates[line, 0]] if scratch.counts[line] else -1
            )
            run.upper[line] = np.sqrt(scratch.facts[line, CEILING]) * _UP
            if len(totals) and label != before:
                transfer(scratch.point, weight(rows, first + line), before, label, ledger, totals)
