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
    Vector,
    bits,
    cast,
    claims,
    dot,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    total,
    where,
)
from dkm.kernels.rows import RUN, STEP, Rows, fetch, request, square, weight
from dkm.kernels.tiles import PANEL, TILE, dots, gather_tile
from dkm.kernels.totals import Ledger, transfer

RADIUS = 32000.0  # steps; half a squared distance then fits int32, up to a million features
NEVER = 2**31 - 1  # the score of the padding after the last centre
MOVED = 1 << 30  # marks the label of a centre that lies outside the ball
_ROUNDER = 1.5 * 2.0**52


class Grid(NamedTuple):
    origin: Doubles
    steps: float  # per unit of distance
    tiles: Ints3  # the block's rows, if they are kept
    outside: Longs  # per tile, a bit for each row outside the ball
    ready: bool  # the tiles are filled


class GridCentres(NamedTuple):
    exact: Doubles2
    panels: Ints3  # negated
    halves: Ints  # |c|^2 / 2, so that a score is (|x - c|^2 - |x|^2) / 2
    tags: Ints  # the label, with MOVED


class GridScratch(NamedTuple):
    point: Doubles
    codes: Ints2  # (row, word)
    in_order: Ints  # 0, 1, 2, ...
    tile: Ints2
    scores: Ints2  # (centre, row)
    lanes: Ints2  # the labels and the |x|^2 / 2 of a tile
    changes: Ints2  # (row, old label)


@inline
def _snap(point: Doubles, origin: Doubles, steps: float, codes: Ints2, row: int) -> float:
    """Round a point to the grid. Returns its squared distance from the origin, in steps."""
    squares, f = splat(0.0, STEP), 0
    while f < len(point):
        place = (load(point, f, STEP) - load(origin, f, STEP)) * steps
        squares += place * place
        store(codes, (row, f >> 1), cast(reinterpret(place + _ROUNDER, np.int64), np.int16))
        f += STEP
    return total(squares)


@kernel
def code_grid_centres(grid: Grid, centres: GridCentres, codes: Ints2) -> None:
    for centre in range(len(centres.exact)):
        steps, tag = grid.steps, centre
        while True:
            reach = _snap(centres.exact[centre], grid.origin, steps, codes, np.int64(0))
            if not reach > RADIUS**2 + 1:
                break
            steps, tag = steps * max(RADIUS / np.sqrt(reach), 1e-100), centre | MOVED
        norm = 0
        for w in range(centres.panels.shape[1]):
            low, high = np.int16(codes[0, w]), codes[0, w] >> 16
            centres.panels[centre // PANEL, w, centre % PANEL] = (-high << 16) | (-low & 0xFFFF)
            norm += low * low + high * high
        centres.halves[centre], centres.tags[centre] = norm >> 1, tag


@inline
def _fill_tile(rows: Rows, first: int, count: int, grid: Grid, scratch: GridScratch, words: int) -> int:
    outside = 0
    for lane in range(count):
        fetch(rows, first + lane, scratch.point)
        inside = _snap(scratch.point, grid.origin, grid.steps, scratch.codes, lane) <= RADIUS**2
        outside |= (not inside) << lane
    gather_tile(scratch.codes, scratch.in_order, 0, words, scratch.tile)
    return outside


@inline
def _rank(leaders: tuple, score: Vector, centre: int, tags: Ints, scores: Ints2) -> tuple:
    best, second, tag = leaders
    store(scores, (centre, 0), score)
    return minimum(best, score), minimum(second, maximum(best, score)), where(score < best, tags[centre], tag)


@inline
def _screen(tile: Ints2, centres: GridCentres, error: float, scores: Ints2, lanes: Ints2) -> int:
    """Write each row's likely label. Returns a bit for each row where it is not certain."""
    norms = splat(np.int32(0), TILE)
    for w in range(centres.panels.shape[1]):
        norms = dot(norms, load(tile, (w, 0), TILE), load(tile, (w, 0), TILE), False)
    never, tags = splat(np.int32(NEVER), TILE), centres.tags
    leaders = never, never, splat(np.int32(0), TILE)
    for panel in range(len(centres.panels)):
        s, c = dots(tile, centres.panels, panel, centres.halves, False), panel * PANEL
        leaders = _rank(_rank(leaders, s[0], c, tags, scores), s[1], c + 1, tags, scores)
        leaders = _rank(_rank(leaders, s[2], c + 2, tags, scores), s[3], c + 3, tags, scores)
        leaders = _rank(_rank(leaders, s[4], c + 4, tags, scores), s[5], c + 5, tags, scores)
        leaders = _rank(_rank(leaders, s[6], c + 6, tags, scores), s[7], c + 7, tags, scores)
    best, second, tag = leaders
    store(lanes, (0, 0), tag & (MOVED - 1))
    store(lanes, (1, 0), norms >> 1)
    # With a and b half the squared distances, sqrt(2b) - sqrt(2a) > 2 error is b - a - 2 error^2 > error sqrt(8a).
    near = cast(best + (norms >> 1), np.float32) + 1  # the two halvings lost at most 1
    gap = cast(minimum(second, NEVER - (norms >> 1)) - best, np.float32) - (1 + 2 * error * error)
    return ~bits((gap > 0) & (gap * gap > near * (8 * error * error)) & (tag < MOVED))


@inline
def _recheck(
    point: Doubles, centres: Doubles2, scores: Ints2, lanes: Ints2, lane: int, steps: float, error: float
) -> int:
    """The exact label, from the centres whose score leaves them a chance. -1 if the point is not finite."""
    label = likely = lanes[0, lane]
    least = square(point, centres, label)
    limit = (np.sqrt(least) * steps + error) ** 2 / 2 - lanes[1, lane]
    highest_score = int(limit) if limit < NEVER else NEVER
    for centre in range(len(centres)):
        if scores[centre, lane] <= highest_score and centre != likely:
            distance = square(point, centres, centre)
            if distance < least or (distance == least and centre < label):
                least, label = distance, centre
    return label if least < np.inf else -1


@kernel
def label_on_grid(
    rows: Rows,
    grid: Grid,
    centres: GridCentres,
    labels: Ints,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: GridScratch,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if there are any. Fresh rows have no label."""
    error = np.sqrt(rows.features) * 1.001  # the margin covers all floating-point rounding
    words, point, lanes, changes = centres.panels.shape[1], scratch.point, scratch.lanes, scratch.changes
    for start, stop in claims(turn, len(labels), RUN):
        changed = 0
        for first in range(start, stop, TILE):
            count, number = min(TILE, stop - first), first // TILE
            if grid.ready:
                tile, outside = grid.tiles[number], grid.outside[number]
            else:
                tile, outside = scratch.tile, _fill_tile(rows, first, count, grid, scratch, words)
                if len(grid.tiles):
                    grid.outside[number] = outside
                    for w in range(words):
                        store(grid.tiles, (number, w, 0), load(tile, (w, 0), TILE))
            present = (1 << count) - 1
            doubtful = (_screen(tile, centres, error, scratch.scores, lanes) | outside) & present
            while doubtful:
                lane = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                fetch(rows, first + lane, point)
                slack = np.inf if outside >> lane & 1 else error
                lanes[0, lane] = _recheck(
                    point, centres.exact, scratch.scores, lanes, lane, grid.steps, slack
                )
            moved = present
            if count == TILE and not len(totals):
                store(labels, first, load(lanes, (0, 0), TILE))
                continue
            if count == TILE and not fresh:
                moved = bits(load(labels, first, TILE) != load(lanes, (0, 0), TILE))
            while moved:
                lane = lowest_bit(moved)
                moved &= moved - 1
                row = first + lane
                changes[changed, 0], changes[changed, 1] = row, -1 if fresh else labels[row]
                labels[row] = lanes[0, lane]
                changed += 1
                request(rows, row)
        for change in range(changed if len(totals) else 0):
            row = changes[change, 0]
            fetch(rows, row, point)
            transfer(point, weight(rows, row), changes[change, 1], labels[row], ledger, totals)


@kernel
def label_directly(rows: Rows, centres: Doubles2, labels: Ints, point: Doubles) -> None:
    """For so few rows that a screen would not pay. -1 marks a point that is not finite."""
    for row in range(len(labels)):
        fetch(rows, row, point)
        least, labels[row] = np.inf, -1
        for centre in range(len(centres)):
            distance = square(point, centres, centre)
            if distance < least:
                least, labels[row] = distance, centre
