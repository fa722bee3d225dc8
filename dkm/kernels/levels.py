"""A screen for many features: a bound for each row and centre (Elkan 2003), in one byte.

Levels count units from a row's base, which lies just above the distance to its own centre. Level L > 0 says
that a centre is over base + L - 1 units away, so only those at 0 need a floor. It falls as the centre moves.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Bytes, Floats2, Ints, Ints2, Longs, Longs2, apart, inline, kernel
from dkm.kernels.candidates import (
    CEILING,
    TOP,
    GroupScratch,
    Piece,
    conclude,
    contest,
    enter,
    nominate,
    run_of,
    scan_tile,
)
from dkm.kernels.claims import claims
from dkm.kernels.floors import lower_ceiling
from dkm.kernels.groups import SLOT, TILE, UP, Groups
from dkm.kernels.lanes import (
    NATIVE,
    Vector,
    bits,
    count_bits,
    first_bits,
    floor,
    load,
    lowered,
    lowest_bit,
    maximum,
    on_stack,
    prefetch,
    raised,
    signed,
    splat,
    sqrt,
    store,
    transpose,
    truth,
    unsigned,
    where,
)
from dkm.kernels.pairs import BASE, GROUP, Pairs, find_floors, levels_of, list_pairs, multiply, set_levels
from dkm.kernels.rows import Rows
from dkm.kernels.tiles import gather_tile
from dkm.kernels.totals import Ledger

WORDS = GROUP // 4
_AHEAD = 4096  # bytes


class Levels(NamedTuple):
    """What a pass needs to know besides the `Groups`."""

    falls: Bytes  # by slot
    centre_facts: Ints2  # (slot, fact)
    words: Ints2  # the piece's levels again, four to a word
    most_due: float  # the share of a group's levels beyond which tiles are quicker than pairs


class LevelScratch(NamedTuple):
    due: Longs2  # (group, line): a bit for each centre at level 0
    pairs: Pairs
    packed: Ints2  # (word, lane): the levels of a tile
    counting: Ints  # 0, 1, 2 and so on


@apart
def _age(run: Piece, falls: Bytes, facts: Floats2, due: Longs2) -> None:
    """Move each row's base to its upper bound, and allow for the centres' drift."""
    for line in range(unsigned(len(run.labels))):
        base = -floor(-run.upper[line] * np.float32(run.per_unit) * UP)
        nearer = run.lower[line, 0] - base
        run.lower[line, 0] = facts[line, BASE] = base
        rise = int(min(nearer, np.float32(TOP)) if nearer > -TOP else np.float32(-TOP))  # NaN too
        up, down = np.uint8(max(rise, 0)), np.uint8(max(-rise, 0))
        for group in range(unsigned(len(due))):
            slot = group * unsigned(GROUP)
            prefetch(run.levels, (line, slot + unsigned(_AHEAD)))
            old = load(run.levels, (line, slot), GROUP)
            new = where(old == 0, 0, lowered(lowered(raised(old, up), down), load(falls, slot, GROUP)))
            store(run.levels, (line, slot), new)
            due[group, line] = bits(new == 0)


@inline
def _keep_levels(
    floors: Floats2, bases: Vector, per_unit: float, words: Ints2, group: int, own: LevelScratch
) -> None:
    """From a tile's floors to the `words` of its rows."""
    for w in range(WORDS):
        packed = splat(np.int32(0), TILE)
        for c in range(4):
            packed = packed * 256 | levels_of(load(floors, (4 * w + 3 - c, 0), TILE), bases, per_unit)
        store(own.packed, (w, 0), packed)
    for w in range(0, WORDS, NATIVE):
        for lane in range(0, len(words), NATIVE):
            transpose(own.packed, own.counting, w, lane, words, group * WORDS + w)


@apart
def _score_tiles(
    rows: Rows,
    first: int,
    groups: Groups,
    group: int,
    run: Piece,
    words: Ints2,
    fresh: bool,
    laid_out: bool,
    scratch: GroupScratch,
    own: LevelScratch,
) -> None:
    """Scan a group for all rows of the run. A fresh row's base comes from the first group."""
    count, bases = len(run.labels), on_stack(np.float32, TILE)
    scratch.work[0] += count * min(GROUP, len(groups.members) - group * GROUP)
    for start in range(0, count, TILE):
        present, tile = min(TILE, count - start), scratch.tiles[start // TILE]
        if not laid_out:
            gather_tile(run.codes, scratch.active, start, run.codes.shape[1], tile)
        least, contested = scan_tile(groups, group, scratch.active, start, present, tile, scratch)
        store(bases, 0, floor(sqrt(maximum(least, 0)) * run.per_unit))
        for lane in range(present if fresh and not group else 0):
            run.lower[start + lane, 0] = bases[lane]
        base = load(run.lower, (start, 0), TILE)
        _keep_levels(scratch.floors, base, run.per_unit, words[start : start + present], group, own)
        while contested:
            lane, contested = lowest_bit(contested), contested & contested - 1
            contest(rows, first, groups, group, run, start + lane, lane, scratch)


@inline
def _score_pairs(
    rows: Rows,
    first: int,
    groups: Groups,
    run: Piece,
    centre_facts: Ints2,
    pairs: Pairs,
    count: int,
    scratch: GroupScratch,
) -> None:
    scratch.work[2] += count
    multiply(run.codes, groups.codes, groups.coding.short_words, pairs, count)
    find_floors(scratch.fact_words, centre_facts, pairs, count)
    for i in pairs.sums[: set_levels(run.levels, run.per_unit, pairs, count)]:
        line, slot, under = signed(pairs.lines[i]), signed(pairs.slots[i]), pairs.floors[i]
        facts = scratch.facts[line]
        if facts[SLOT] == slot:  # it is a candidate on every pass, and gets a true level when it loses
            run.levels[line, slot] = TOP
        elif under <= facts[CEILING]:
            facts[CEILING] = lower_ceiling(facts[CEILING], under, facts, groups.facts[slot])
            nominate(rows, first, groups, run, line, slot, under, scratch)


@kernel
def label_by_levels(
    rows: Rows,
    groups: Groups,
    piece: Piece,
    levels: Levels,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: GroupScratch,
    own: LevelScratch,
    turn: Longs,
) -> None:
    """As `label_by_groups`."""
    for first, last in claims(turn, len(piece.labels), len(scratch.counts)):
        run, count = run_of(piece, first, last), last - first
        for line in range(count + TILE):
            scratch.active[line] = min(line, count - 1)
        for line in range(0 if fresh else count):
            run.upper[line] = (run.upper[line] + groups.drifts[run.labels[line]]) * UP
        enter(groups, run, fresh, count, scratch)
        if not fresh:
            _age(run, levels.falls, scratch.facts, own.due)
        words, laid_out = levels.words[first:last], truth(False)
        for group in range(len(own.due)):
            slot = group * GROUP
            real = first_bits(min(GROUP, len(groups.members) - slot))
            due = 0 if fresh else list_pairs(own.due[group, :count], real, slot, own.pairs)
            if fresh or due > levels.most_due * count * count_bits(real):
                _score_tiles(rows, first, groups, group, run, words, fresh, laid_out, scratch, own)
                laid_out = truth(True)
            else:
                _score_pairs(rows, first, groups, run, levels.centre_facts, own.pairs, due, scratch)
        conclude(rows, first, groups, run, fresh, count, ledger, totals, scratch)
