"""The screen for many features: bounds per group of centres (Yinyang, Ding et al. 2015).

Each row keeps an upper bound on the distance to its centre, and per group a lower bound on the distance to
the others. Only where they cross is a group scanned for floors. A centre whose floor lies under the row's
lowest ceiling is a candidate, and float64 decides if more than one is left.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles,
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
from dkm.kernels.changes import copy, follow_labels
from dkm.kernels.claims import claims
from dkm.kernels.floors import (
    FACTS,
    FAR,
    TINY,
    WIDE,
    floor_under,
    lower_ceiling,
)
from dkm.kernels.groups import DOWN, SLOT, TILE, UP, Groups, scan
from dkm.kernels.lanes import (
    bits,
    dot,
    load,
    lowest_bit,
    maximum,
    prefetch,
    signed,
    splat,
    sqrt,
    store,
    total,
    truth,
    unsigned,
)
from dkm.kernels.rows import STEP, Rows, fetch, fetch_listed, selected, square
from dkm.kernels.tiles import gather_tile
from dkm.kernels.totals import Ledger

CEILING = SLOT + 1  # one more fact of an active row: the lowest ceiling yet
MOST_CANDIDATES = 16
_BOUND, _SECOND, _BEST = range(3)  # after a scan, its results replace the tile's facts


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
    work: Longs  # groups scanned and centres measured, summed over rows


@inline
def _root_below(floor: float) -> float:
    return np.sqrt(min(max(np.float32(floor), np.float32(0)), np.float32(FAR * FAR))) * DOWN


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
        run.upper[line] = reach = (run.upper[line] + groups.drifts[run.labels[line]]) * UP
        for g in range(0, len(lower), STEP):
            store(lower, g, (load(lower, g, STEP) - load(groups.group_drifts, g, STEP)) * DOWN)
        active[count] = line
        count += _crosses(lower, reach)
    return count


@inline
def _enter(groups: Groups, run: Piece, fresh: bool, loose: int, scratch: GroupScratch) -> None:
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
    contenders = range(signed(best), best + 1)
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
            fetch(rows, selected(rows, row), scratch.point)
            _settle(groups, run, line, truth(True), scratch)
    run.lower[line, group] = min(run.lower[line, group], _root_below(rest))
    run.upper[line] = np.sqrt(facts[CEILING]) * UP


@inline
def _visit(
    rows: Rows,
    first: int,
    groups: Groups,
    group: int,
    run: Piece,
    loose: int,
    laid_out: bool,
    scratch: GroupScratch,
) -> bool:
    """Scan a group for the rows that need it, a tile at a time.

    If nearly all active rows do, all go, in tiles that serve later groups too. Returns whether those exist.
    """
    results, needed = scratch.tile_facts, 0
    for line in scratch.active[:loose]:
        scratch.listed[needed] = line
        needed += run.lower[unsigned(line), group] <= run.upper[unsigned(line)]
    everyone = 5 * needed > 4 * loose
    listed, needed = (scratch.active, loose) if everyone else (scratch.listed, needed)
    scratch.work[0] += needed
    for start in range(0, needed, TILE):
        present, tile = min(TILE, needed - start), scratch.tiles[1 + start // TILE if everyone else 0]
        for lane in range(present, TILE):
            listed[start + lane] = listed[start]
        if not (everyone and laid_out):
            gather_tile(run.codes, listed, start, run.codes.shape[1], tile)
        gather_tile(scratch.fact_words, listed, start, signed(CEILING + 1), scratch.tile_fact_words)
        least, second, best = scan(groups, group, tile, scratch.tile_facts, scratch.floors)
        contested = bits(least <= load(scratch.tile_facts, (CEILING, 0), TILE)) & ((1 << present) - 1)
        store(results, (_BOUND, 0), (sqrt(maximum(least, 0)) * DOWN, second, best))
        for lane in range(present):
            run.lower[unsigned(listed[start + lane]), group] = results[_BOUND, lane]
        while contested:
            lane = lowest_bit(contested)
            contested &= contested - 1
            line = signed(listed[start + lane])
            _contest(rows, first + line, groups, group, run, line, lane, scratch)
    return laid_out or everyone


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
    """Relabel the rows, and move those that change between the totals, if any. Fresh rows have no label."""
    active, listed, group_count = scratch.active, scratch.listed, groups.homes[-1] + 1
    for first, last in claims(turn, len(piece.labels), len(scratch.counts)):
        at = slice(first, last)
        run = Piece(piece.codes[at], piece.facts[at], piece.labels[at], piece.upper[at], piece.lower[at])
        for line in range(last - first if fresh else 0):
            active[line], run.labels[line], run.upper[line] = line, -1, np.inf
            for group in range(run.lower.shape[1]):
                run.lower[line, group] = 0 if group < group_count else np.inf
        loose = last - first if fresh else _loosen(groups, run, active)
        _enter(groups, run, fresh, loose, scratch)
        laid_out = truth(False)
        for group in range(group_count):
            laid_out = _visit(rows, first, groups, group, run, loose, laid_out, scratch)

        challenged = doubtful = 0
        for line in active[:loose]:
            active[challenged], leader = line, groups.members[scratch.candidates[line, 0]]
            challenged += (scratch.counts[line] != 1) | (leader != run.labels[line])
        for line in active[:challenged]:
            listed[doubtful] = line
            doubtful += _is_open(signed(line), scratch)
        before, measured = scratch.before[: 0 if fresh else last - first], signed(0)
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
