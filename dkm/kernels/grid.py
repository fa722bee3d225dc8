"""The screen for few features or few centres: every row against every centre, on one int16 grid.

Rounding moves a point by at most sqrt(d) / 2 steps, and distances between grid points are exact integers.
So a true distance lies within sqrt(d) steps of the grid's, and only a row whose two nearest centres are
within twice that of each other needs float64. A centre outside the ball that the grid covers is moved onto
it, which can only shorten its distance to a row inside. A row outside is labelled in float64 alone.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Ints2, Ints3, Longs, Longs2, inline, kernel
from dkm.kernels.lanes import (
    bits,
    cast,
    claims,
    dot,
    load,
    lowest_bit,
    maximum,
    minimum,
    on_stack,
    prefetch,
    reinterpret,
    signed,
    splat,
    store,
    unsigned,
    where,
)
from dkm.kernels.rows import RUN, STEP, Rows, fetch, fetch_before, request, square, weight
from dkm.kernels.tiles import PANEL, TILE, add_word, begin, gather_tile
from dkm.kernels.totals import Ledger, transfer

RADIUS = 32000.0  # steps; half a squared distance then fits int32, up to a million features
NEVER = 2**31 - 1  # above every score
MOVED = 1 << 30  # marks the label of a centre that lies outside the ball
TAG, HALF_NORM = range(2)  # the lines of `lanes`
AGENDA = 2 * RUN  # worked off when longer; one more tile can add TILE x (k + 2)
_ROUNDER = 1.5 * 2.0**52


class Grid(NamedTuple):
    origin: Doubles
    steps: float  # per unit of distance


class GridCentres(NamedTuple):
    exact: Doubles2
    panels: Ints3  # negated
    halves: Ints  # |c|^2 / 2, so that a score is (|x - c|^2 - |x|^2) / 2
    tags: Ints  # the label, with MOVED


class GridScratch(NamedTuple):
    point: Doubles
    scores: Ints2  # (centre, row)
    lanes: Ints2
    agenda: Ints


@inline
def _snap(point: Doubles, origin: Doubles, steps: float, codes: Ints) -> None:
    """Round a point to the grid, or if it lies beyond or is NaN, to the grid's edge."""
    f = 0
    while f < len(point):
        place = (load(point, f, STEP) - load(origin, f, STEP)) * steps
        place = maximum(minimum(place, 32767), -32767)
        store(codes, f >> 1, cast(reinterpret(place + _ROUNDER, np.int64), np.int16))
        f += STEP


@kernel
def code_grid_centres(grid: Grid, centres: GridCentres, codes: Ints) -> None:
    for centre in range(len(centres.exact)):
        distance = np.sqrt(square(grid.origin, centres.exact, centre))
        outside = distance * grid.steps > RADIUS
        _snap(centres.exact[centre], grid.origin, RADIUS / distance if outside else grid.steps, codes)
        norm = 0
        for w in range(centres.panels.shape[1]):
            low, high = np.int16(codes[w]), codes[w] >> 16
            centres.panels[centre // PANEL, w, centre % PANEL] = (-high << 16) | (-low & 0xFFFF)
            norm += low * low + high * high
        centres.halves[centre], centres.tags[centre] = norm >> 1, centre | MOVED * outside


@kernel
def fill_tiles(
    rows: Rows,
    grid: Grid,
    tiles: Ints3,
    outside: Longs,
    point: Doubles,
    codes: Ints2,
    tile: Ints2,
    turn: Longs,
) -> None:
    """`outside` gets, for each tile, a bit for each row that may lie outside the ball."""
    in_order, surely_inside = on_stack(np.int32, TILE), (RADIUS * 0.99 - np.sqrt(rows.features)) ** 2
    for lane in range(TILE):
        in_order[lane] = lane
    for start, stop in claims(turn, len(rows.raw), RUN):
        for first in range(start, stop, TILE):
            for lane in range(min(TILE, stop - first)):
                fetch_before(rows, first + lane, point, first + lane + rows.ahead)
                _snap(point, grid.origin, grid.steps, codes[unsigned(lane)])
            gather_tile(codes, in_order, signed(0), tiles.shape[1], tile)
            norms = splat(np.float32(0), TILE)
            for w in range(tiles.shape[1]):
                x = load(tile, (w, 0), TILE)
                store(tiles, (first // TILE, w, 0), x)
                norms += cast(dot(splat(np.int32(0), TILE), x, x, False), np.float32)
            outside[first // TILE] = bits(norms > surely_inside)


@inline
def _rank(leaders: tuple, scores: Ints2, tags: Ints, centre: int) -> tuple:
    (best, second, tag), score = leaders, load(scores, (centre, 0), TILE)
    return minimum(best, score), minimum(second, maximum(best, score)), where(score < best, tags[centre], tag)


@inline
def _screen(
    tiles: Ints3, number: int, centres: GridCentres, error: float, scores: Ints2, lanes: Ints2
) -> int:
    """Score a tile, and write its `lanes`. Returns a bit for each row whose likely label is not certain."""
    tile, norms = tiles[number], splat(np.int32(0), TILE)
    for w in range(len(tile)):
        norms = dot(norms, load(tile, (w, 0), TILE), load(tile, (w, 0), TILE), False)
        prefetch(tiles, (number + 1 + 16 // len(tile), w, 0))
        prefetch(tiles, (number + 1 + 16 // len(tile), w, TILE // 2))
    never, ranked = splat(np.int32(NEVER), TILE), unsigned(0)
    leaders = never, never, splat(np.int32(0), TILE)
    for panel in range(unsigned(len(centres.panels))):
        first = panel * unsigned(PANEL)
        sums = begin(centres.halves, first)
        for w in range(unsigned(len(tile))):
            sums = add_word(sums, tile, centres.panels[panel], w, False)
            if ranked < first:  # the products leave half the vector units idle
                leaders = _rank(leaders, scores, centres.tags, ranked)
                ranked += unsigned(1)
        store(scores, (first, 0), sums)
    for centre in range(ranked, unsigned(len(centres.exact))):
        leaders = _rank(leaders, scores, centres.tags, centre)
    best, second, tag = leaders
    store(lanes, (TAG, 0), tag)
    store(lanes, (HALF_NORM, 0), norms >> 1)
    # With a and b half the squared distances, sqrt(2b) - sqrt(2a) > 2e is b - a - 2e^2 > e sqrt(8a).
    near = cast(best + (norms >> 1), np.float32) + 1  # the two halvings lost at most 1
    gap = cast(minimum(second, NEVER - (norms >> 1)) - best, np.float32) - (1 + 2 * error * error)
    return ~bits((gap > 0) & (gap * gap > near * (8 * error * error)) & (tag < MOVED))


@inline
def _list_rivals(scratch: GridScratch, lane: int, outside: bool, error: float, k: int, end: int) -> int:
    """Append to the agenda the centres whose scores leave them a chance. Returns its new end."""
    tag, half_norm, limit = scratch.lanes[TAG, lane], scratch.lanes[HALF_NORM, lane], NEVER
    if tag < MOVED and not outside:
        reach = np.sqrt(2.0 * (scratch.scores[tag, lane] + half_norm + 1)) + 2 * error
        limit = int(reach * reach / 2) - half_norm
    for centre in range(unsigned(k)):
        scratch.agenda[unsigned(end)] = centre
        end += scratch.scores[centre, unsigned(lane)] <= limit
    return end


@inline
def _relabel(
    rows: Rows,
    row: int,
    label: int,
    rivals: Ints,
    centres: Doubles2,
    labels: Ints,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
) -> None:
    """Give a row the nearest of the rivals, or else this label, and move it between the totals, if any."""
    fetch(rows, row, point)
    least = np.inf
    for centre in rivals:
        distance = square(point, centres, signed(centre))
        if distance < least:
            least, label = distance, centre
    if len(totals) and label != labels[row]:
        transfer(point, weight(rows, row), signed(labels[row]), label, ledger, totals)
    labels[row] = label


@kernel
def label_on_grid(
    rows: Rows,
    centres: GridCentres,
    tiles: Ints3,
    outsiders: Longs,
    labels: Ints,
    ledger: Ledger,
    totals: Longs2,
    scratch: GridScratch,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if there are any."""
    error = np.sqrt(rows.features) * 1.001  # the margin covers all floating-point rounding
    lanes, agenda = scratch.lanes, scratch.agenda
    for start, stop in claims(turn, len(labels), RUN):
        end = 0
        for first in range(start, stop, TILE):
            count, outside = min(TILE, stop - first), outsiders[first // TILE]
            present = (1 << count) - 1
            doubtful = (
                _screen(tiles, first // TILE, centres, error, scratch.scores, lanes) | outside
            ) & present
            if count < TILE:
                changed = present
            elif len(totals):
                changed = bits(load(labels, first, TILE) != load(lanes, (TAG, 0), TILE))
            else:
                changed = 0
                store(labels, first, load(lanes, (TAG, 0), TILE))
            # Rows that need their raw values wait on an agenda while memory delivers them.
            waiting = changed | doubtful
            while waiting:
                lane = lowest_bit(waiting)
                waiting &= waiting - 1
                request(rows, first + lane)
                agenda[end], agenda[end + 1] = first + lane - start, ~lanes[TAG, lane]
                if doubtful >> lane & 1:
                    last = _list_rivals(
                        scratch, lane, outside >> lane & 1 != 0, error, len(centres.exact), end + 2
                    )
                    agenda[end + 1], end = last - end - 2, last - 2
                end += 2
            if end > AGENDA or first + TILE >= stop:
                item = 0  # a row, counted from `start`, and then ~label, or a count of rivals and those
                while item < end:
                    row, count = start + agenda[item], max(agenda[item + 1], 0)
                    label, rivals = signed(max(~agenda[item + 1], -1)), agenda[item + 2 : item + 2 + count]
                    _relabel(rows, row, label, rivals, centres.exact, labels, ledger, totals, scratch.point)
                    item += 2 + count
                end = 0


@kernel
def label_directly(
    rows: Rows,
    centres: Doubles2,
    everyone: Ints,
    labels: Ints,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
) -> None:
    """For so few rows that a screen would not pay."""
    for row in range(len(labels)):
        _relabel(rows, row, signed(-1), everyone, centres, labels, ledger, totals, point)
