"""A screen for many features: bounds per group of centres (Yinyang, Ding et al. 2015).

Each row keeps an upper bound on the distance to its centre, and per group a lower bound on the distance to
the others. Only where they cross is a group scanned for floors.
"""

import numpy as np

from dkm.kernels.build import Floats, Ints, Longs, Longs2, inline, kernel
from dkm.kernels.candidates import (
    GroupScratch,
    Piece,
    conclude,
    contest,
    enter,
    root_below,
    run_of,
    scan_tile,
)
from dkm.kernels.claims import claims
from dkm.kernels.floors import FAR
from dkm.kernels.groups import DOWN, TILE, UP, Groups
from dkm.kernels.lanes import bits, load, lowest_bit, maximum, signed, sqrt, store, truth, unsigned
from dkm.kernels.rows import STEP, Rows
from dkm.kernels.tiles import gather_tile
from dkm.kernels.totals import Ledger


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
    bounds, needed = scratch.tile_facts[0], 0
    for line in scratch.active[:loose]:
        scratch.listed[needed] = line
        needed += run.lower[unsigned(line), group] <= run.upper[unsigned(line)]
    everyone = 5 * needed > 4 * loose
    listed, needed = (scratch.active, loose) if everyone else (scratch.listed, needed)
    scratch.work[0] += needed * groups.size
    for start in range(0, needed, TILE):
        present, tile = min(TILE, needed - start), scratch.tiles[1 + start // TILE if everyone else 0]
        for lane in range(present, TILE):
            listed[start + lane] = listed[start]
        if not (everyone and laid_out):
            gather_tile(run.codes, listed, start, run.codes.shape[1], tile)
        least, contested = scan_tile(groups, group, listed, start, present, tile, scratch)
        store(bounds, 0, sqrt(maximum(least, 0)) * DOWN)
        for lane in range(present):
            run.lower[unsigned(listed[start + lane]), group] = bounds[lane]
        while contested:
            lane, contested = lowest_bit(contested), contested & contested - 1
            line = signed(listed[start + lane])
            run.lower[line, group] = FAR  # a candidate that loses lowers it
            rest = contest(rows, first, groups, group, run, line, lane, scratch)
            run.lower[line, group] = min(run.lower[line, group], root_below(rest))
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
    active, group_count = scratch.active, groups.homes[-1] + 1
    for first, last in claims(turn, len(piece.labels), len(scratch.counts)):
        run = run_of(piece, first, last)
        for line in range(last - first if fresh else 0):
            active[line] = line
            for group in range(run.lower.shape[1]):
                run.lower[line, group] = 0 if group < group_count else np.inf
        loose = last - first if fresh else _loosen(groups, run, active)
        enter(groups, run, fresh, loose, scratch)
        laid_out = truth(False)
        for group in range(group_count):
            laid_out = _visit(rows, first, groups, group, run, loose, laid_out, scratch)
        conclude(rows, first, groups, run, fresh, loose, ledger, totals, scratch)
