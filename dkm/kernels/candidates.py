"""From floors to labels, on the screens for many features.

A centre whose floor lies under a row's lowest ceiling is a candidate. Among several, float64 decides.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Bytes2,
    Doubles,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Ints3,
    Longs,
    Longs2,
    apart,
    inline,
)
from dkm.kernels.changes import copy, follow_labels
from dkm.kernels.floors import FACTS, FAR, TINY, WIDE, floor_under, lower_ceiling
from dkm.kernels.groups import DOWN, SLOT, TILE, UP, Groups, scan
from dkm.kernels.lanes import (
    Vector,
    bits,
    dot,
    first_bits,
    load,
    prefetch,
    signed,
    splat,
    store,
    total,
    truth,
    unsigned,
)
from dkm.kernels.rows import Rows, fetch, fetch_listed, selected, square
from dkm.kernels.tiles import gather_tile
from dkm.kernels.totals import Ledger

CEILING = SLOT + 1  # one more fact of an active row: the lowest ceiling yet
MOST_CANDIDATES = 16
_SECOND, _BEST = 1, 2  # after a scan, its results replace these of the tile's facts
TOP = 255  # the highest level


class Piece(NamedTuple):
    """What is kept of each row. Its lower bounds are either by group, or by centre as in levels.py."""

    codes: Ints2
    facts: Floats2
    labels: Ints
    upper: Floats
    lower: Floats2  # (row, group); beside levels, only their base
    levels: Bytes2  # (row, slot)
    per_unit: float  # levels


class GroupScratch(NamedTuple):
    """A `line` is a row's position in the run that the thread has claimed."""

    point: Doubles
    facts: Floats2  # (line, fact)
    fact_words: Ints2  # the same memory
    tiles: Ints3  # one for any rows, and then those of all active rows
    tile_facts: Floats2
    tile_fact_words: Ints2
    floors: Floats2  # (slot in the group, lane)
    active: Ints  # lines whose bounds cross
    listed: Ints  # those of them that need the step at hand
    before: Ints  # the labels of the pass before
    counts: Ints  # of each line's candidates
    candidates: Ints2  # (line, number) -> slot
    candidate_floors: Floats2
    work: Longs  # summed over rows: centres scored in tiles, measured, and scored alone


@inline
def run_of(p: Piece, first: int, last: int) -> Piece:
    at = slice(first, last)
    return Piece(p.codes[at], p.facts[at], p.labels[at], p.upper[at], p.lower[at], p.levels[at], p.per_unit)


@inline
def root_below(floor: float) -> float:
    return np.sqrt(min(max(np.float32(floor), np.float32(0)), np.float32(FAR * FAR))) * DOWN


@inline
def set_level(run: Piece, line: int, slot: int, floor: float) -> None:
    height = root_below(floor) * np.float32(run.per_unit) - run.lower[line, 0]
    run.levels[line, slot] = np.int32(min(max(height, np.float32(0)), np.float32(TOP)))


@inline
def enter(groups: Groups, run: Piece, fresh: bool, loose: int, scratch: GroupScratch) -> None:
    """Make each active row's own centre its first candidate, which tightens its upper bound."""
    active, own_products = scratch.active, scratch.listed
    for number in range(0 if fresh else loose):
        line, upcoming = unsigned(active[number]), active[min(number + 16, loose - 1)]
        slot, products = unsigned(groups.slots[unsigned(run.labels[line])]), splat(np.int32(0), WIDE)
        prefetch(run.facts, (upcoming, 0))
        for w in range(0, run.codes.shape[1], WIDE):
            prefetch(run.codes, (upcoming, w))
            x, c = load(run.codes, (line, w), WIDE), load(groups.codes, (slot, w), WIDE)
            products = dot(products, x, c, w >= groups.coding.short_words)
        own_products[number] = total(products) + groups.starts[slot]
    for number in range(loose):
        line = unsigned(active[number])
        known, facts = run.facts[line], scratch.facts[line]
        if fresh:
            run.labels[line], run.upper[line] = -1, np.inf
        slot, floor, ceiling = -1, np.float32(0), run.upper[line] * run.upper[line] * UP
        if not fresh:
            slot = groups.slots[unsigned(run.labels[line])]
            floor = floor_under(np.float32(own_products[number]), known, groups.facts[unsigned(slot)])
            ceiling = lower_ceiling(ceiling, floor, known, groups.facts[unsigned(slot)])
        store(facts, 0, load(known, 0, FACTS))
        facts[SLOT], facts[CEILING], run.upper[line] = slot, ceiling, np.sqrt(ceiling) * UP
        scratch.candidates[line, 0], scratch.candidate_floors[line, 0] = slot, floor
        scratch.counts[line] = not fresh


@inline
def _is_open(line: int, scratch: GroupScratch) -> bool:
    """Whether only float64 can choose among a row's candidates."""
    ceiling, rivals = scratch.facts[line, CEILING], 0
    for number in range(scratch.counts[line]):
        rivals += scratch.candidate_floors[line, number] <= ceiling
    return rivals > 1 or ceiling == np.inf


@inline
def _settle(groups: Groups, run: Piece, line: int, measure: bool, scratch: GroupScratch) -> None:
    """Keep a row's nearest candidate, and leave the others to its bounds. To `measure` needs its point."""
    facts, slots, floors = scratch.facts[line], scratch.candidates[line], scratch.candidate_floors[line]
    winner, label, least = -1, -1, np.inf
    for number in range(scratch.counts[line]):
        if floors[number] <= facts[CEILING] and not measure:
            winner = number
        elif floors[number] <= facts[CEILING]:
            centre = signed(groups.members[slots[number]])
            distance = square(scratch.point, groups.exact, centre)
            scaled = np.float32(distance * groups.coding.units * groups.coding.units)
            floors[number] = min(scaled, np.float32(FAR * FAR)) * DOWN - TINY
            scratch.work[1] += 1
            if distance < least or (distance == least and centre < label):
                winner, label, least = number, centre, distance
                facts[CEILING] = min(facts[CEILING], scaled * UP + TINY)
    for number in range(scratch.counts[line]):
        if number != winner and run.levels.shape[1]:
            set_level(run, unsigned(line), unsigned(slots[number]), floors[number])
        elif number != winner:
            home = groups.homes[slots[number]]
            run.lower[line, home] = min(run.lower[line, home], root_below(floors[number]))
    slots[0], floors[0], scratch.counts[line] = slots[winner], floors[winner], winner >= 0
    facts[SLOT] = slots[0] if winner >= 0 else -1


@apart
def _thin_out(rows: Rows, first: int, groups: Groups, run: Piece, line: int, scratch: GroupScratch) -> None:
    fetch(rows, selected(rows, first + line), scratch.point)
    _settle(groups, run, line, truth(True), scratch)


@inline
def nominate(
    rows: Rows,
    first: int,
    groups: Groups,
    run: Piece,
    line: int,
    slot: int,
    floor: float,
    scratch: GroupScratch,
) -> None:
    count = scratch.counts[line]
    scratch.candidates[line, count], scratch.candidate_floors[line, count] = slot, floor
    scratch.counts[line] = count + 1
    if count + 1 == MOST_CANDIDATES:
        _thin_out(rows, first, groups, run, line, scratch)


@inline
def scan_tile(
    groups: Groups, group: int, listed: Ints, start: int, present: int, tile: Ints2, scratch: GroupScratch
) -> tuple[Vector, int]:
    """Returns each row's least floor, and a bit for each row that has a `contest`."""
    facts = scratch.tile_facts
    gather_tile(scratch.fact_words, listed, start, signed(CEILING + 1), scratch.tile_fact_words)
    least, second, best = scan(groups, group, tile, facts, scratch.floors)
    store(facts, (_SECOND, 0), (second, best))
    return least, bits(least <= load(facts, (CEILING, 0), TILE)) & first_bits(present)


@inline
def contest(
    rows: Rows,
    first: int,
    groups: Groups,
    group: int,
    run: Piece,
    line: int,
    lane: int,
    scratch: GroupScratch,
) -> float:
    """Nominate the centres of a scanned group whose floors lie under a row's ceiling.

    Returns the least floor of the others.
    """
    slot, facts, floors = group * groups.size, scratch.facts[line], scratch.floors
    best, rest = scratch.tile_fact_words[_BEST, lane], scratch.tile_facts[_SECOND, lane]
    facts[CEILING] = lower_ceiling(facts[CEILING], floors[best, lane], facts, groups.facts[slot + best])
    contenders = range(signed(best), best + 1)
    if rest <= facts[CEILING] or facts[CEILING] >= FAR * FAR:
        contenders, rest = range(min(groups.size, len(groups.members) - slot)), np.float32(np.inf)
    for c in contenders:
        floor = floors[c, lane]
        if floor > facts[CEILING] or floor == np.inf:
            rest = min(rest, floor)
        else:
            nominate(rows, first, groups, run, line, slot + c, floor, scratch)
    run.upper[line] = np.sqrt(facts[CEILING]) * UP
    return rest


@inline
def conclude(
    rows: Rows,
    first: int,
    groups: Groups,
    run: Piece,
    fresh: bool,
    loose: int,
    ledger: Ledger,
    totals: Longs2,
    scratch: GroupScratch,
) -> None:
    """Label the active rows, and move those that change between the totals, if any."""
    active, listed = scratch.active, scratch.listed
    challenged = doubtful = 0
    for line in active[:loose]:
        active[challenged], leader = line, groups.members[scratch.candidates[line, 0]]
        challenged += (scratch.counts[line] != 1) | (leader != run.labels[line])
    for line in active[:challenged]:
        listed[doubtful] = line
        doubtful += _is_open(signed(line), scratch)
    before, measured = scratch.before[: 0 if fresh else len(run.labels)], signed(0)
    copy(run.labels, before)
    for line in active[:challenged]:
        measure = measured < doubtful and listed[measured] == line
        if measure:
            fetch_listed(rows, first, listed[:doubtful], measured, scratch.point)
            measured += 1
        _settle(groups, run, signed(line), measure, scratch)
        label = groups.members[scratch.candidates[line, 0]] if scratch.counts[line] else -1
        run.labels[line], run.upper[line] = label, np.sqrt(scratch.facts[line, CEILING]) * UP
    follow_labels(rows, first, before, run.labels, listed, ledger, totals, scratch.point)
