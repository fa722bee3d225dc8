"""The screen for few features or few centres: every row against every centre, on one int16 grid.

Rounding moves a point by at most sqrt(d) / 2 steps, and distances between grid points are exact integers.
So a true distance lies within sqrt(d) steps of the grid's, and only a row whose two nearest centres are
within twice that of each other needs float64. A centre outside the ball that the grid covers is moved onto
it, which can only shorten its distance to a row inside. A row outside is labelled in float64 alone.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles,
    Doubles2,
    Ints,
    Ints2,
    Ints3,
    Longs,
    Longs2,
    Shorts,
    Shorts2,
    inline,
    kernel,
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
    on_stack,
    prefetch,
    reinterpret,
    signed,
    splat,
    sqrt,
    store,
    unsigned,
    where,
)
from dkm.kernels.rows import RUN, STEP, Rows, fetch, fetch_before, request, shortened, square, weight
from dkm.kernels.tiles import PANEL, TILE, add_word, begin, gather_tile
from dkm.kernels.totals import Ledger, transfer

RADIUS = 32000.0  # steps; half a squared distance then fits int32, up to a million features
NEVER = 2**31 - 1  # above every score
MOVED = 1 << 30  # marks the label of a centre that lies outside the ball
TAG, LIMIT = range(2)  # the lines of `lanes`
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
    scores: Ints2  # (centre, row); empty to rank panels first, and then look into each row's best
    lanes: Ints2
    agenda: Ints


@inline
def _snap(point: Doubles, origin: Doubles, steps: float, codes: Shorts) -> None:
    """Round a point to the grid, or if it lies beyond or is NaN, to the grid's edge."""
    f = 0
    while f < len(point):
        place = (load(point, f, STEP) - load(origin, f, STEP)) * steps
        place = maximum(minimum(place, 32767), -32767)
        store(codes, f, cast(reinterpret(place + _ROUNDER, np.int64), np.int16))
        f += STEP


@kernel
def code_grid_centres(grid: Grid, centres: GridCentres, codes: Shorts) -> None:
    for centre in range(len(centres.exact)):
        distance = np.sqrt(square(grid.origin, centres.exact, centre))
        outside = distance * grid.steps > RADIUS
        _snap(centres.exact[centre], grid.origin, RADIUS / distance if outside else grid.steps, codes)
        norm = 0
        for w in range(centres.panels.shape[1]):
            low, high = codes[2 * w], codes[2 * w + 1]
            centres.panels[centre // PANEL, w, centre % PANEL] = (-high << 16) | (-low & 0xFFFF)
            norm += low * low + high * high
        centres.halves[centre], centres.tags[centre] = norm >> 1, centre | MOVED * outside


@kernel
def fill_tiles(
    batches: Rows,
    grid: Grid,
    tiles: Ints3,
    outside: Longs,
    point: Doubles,
    codes: Shorts2,
    tile: Ints2,
    turn: Longs,
) -> None:
    """`outside` gets, for each tile, a bit for each row that may lie outside the ball.

    Short rows are read several at a time, as one long row whose anchor, scale and origin repeat.
    """
    features, words = codes.shape[1], tiles.shape[1]
    batch, surely_inside = batches.features // features, (RADIUS * 0.99 - np.sqrt(features)) ** 2
    in_order = on_stack(np.int32, TILE)
    for lane in range(TILE):
        in_order[lane] = lane
    for start, stop in claims(turn, len(batches.raw), RUN):
        for first in range(start, stop, TILE):
            for row in range(first, min(first + TILE, stop), batch):
                rows = shortened(batches, min(batch, stop - row) * features)
                fetch_before(rows, row, point, row + rows.ahead)
                _snap(point, grid.origin, grid.steps, codes[row - first])
            gather_tile(codes, in_order, signed(0), words, tile)
            norms = splat(np.float32(0), TILE)
            for w in range(words):
                x = load(tile, (w, 0), TILE) & (-1 if 2 * w + 1 < features else 0xFFFF)
                store(tiles, (first // TILE, w, 0), x)
                norms += cast(dot(splat(np.int32(0), TILE), x, x, False), np.float32)
            outside[first // TILE] = bits(norms > surely_inside)


@inline
def _rank(leaders: tuple, score: Vector, tag: int | np.int32) -> tuple:
    best, second, tags = leaders
    return minimum(best, score), minimum(second, maximum(best, score)), where(score < best, tag, tags)


@inline
def _rank_centres(tile: Ints2, centres: GridCentres, leaders: tuple, scores: Ints2) -> tuple:
    ranked = unsigned(0)
    for panel in range(unsigned(len(centres.panels))):
        first = panel * unsigned(PANEL)
        sums = begin(centres.halves, first)
        for w in range(unsigned(len(tile))):
            sums = add_word(sums, tile, centres.panels[panel], w, False)
            if ranked < first:  # the products leave half the vector units free for the panels before
                leaders = _rank(leaders, load(scores, (ranked, 0), TILE), centres.tags[ranked])
                ranked += unsigned(1)
        store(scores, (first, 0), sums)
    for centre in range(ranked, unsigned(len(centres.exact))):
        leaders = _rank(leaders, load(scores, (centre, 0), TILE), centres.tags[centre])
    return leaders


@inline
def _rank_panels(tile: Ints2, centres: GridCentres, leaders: tuple) -> tuple:
    """By the best centre of each, at a third of the cost."""
    for panel in range(unsigned(len(centres.panels))):
        s = begin(centres.halves, panel * unsigned(PANEL))
        for w in range(unsigned(len(tile))):
            s = add_word(s, tile, centres.panels[panel], w, False)
        low, high = (
            minimum(minimum(s[0], s[1]), minimum(s[2], s[3])),
            minimum(minimum(s[4], s[5]), minimum(s[6], s[7])),
        )
        leaders = _rank(leaders, minimum(low, high), np.int32(panel))
    return leaders


@inline
def _within(tile: Ints2, lane: int, centres: GridCentres, panel: int, limit: np.int32) -> int:
    """Score one row again. Returns a bit for each centre of the panel that scores at most `limit`."""
    scores = load(centres.halves, panel * PANEL, PANEL)
    for w in range(unsigned(len(tile))):
        scores = dot(scores, tile[w, unsigned(lane)], load(centres.panels, (panel, w, 0), PANEL), False)
    return bits(scores <= limit)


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
    by_panels, never = not len(scores), splat(np.int32(NEVER), TILE)
    leaders = never, never, splat(np.int32(0), TILE)
    best, second, tag = (
        _rank_panels(tile, centres, leaders) if by_panels else _rank_centres(tile, centres, leaders, scores)
    )
    # A centre has a chance if it lies within 2e of the best. With a half the best's squared distance, that is
    # a score at most e sqrt(8a) + 2e^2 above the best's. The two halvings lost at most 1.
    near = maximum(cast(best + (norms >> 1), np.float32) + 1, 0) * (8 * error * error)
    gap = cast(minimum(second, NEVER - (norms >> 1)) - best, np.float32) - (2 * error * error + 1)
    doubtful = ~bits((gap > 0) & (gap * gap > near) & (tag < MOVED)) & (1 << TILE) - 1
    store(lanes, (TAG, 0), tag)
    if doubtful or by_panels:  # the root is slow
        store(lanes, (LIMIT, 0), best + cast(sqrt(near) + (2 * error * error + 1), np.int32))
    for lane in range(TILE if by_panels else 0):
        panel = signed(lanes[TAG, lane])
        close = _within(tile, lane, centres, panel, lanes[LIMIT, lane])
        lanes[TAG, lane] = centres.tags[unsigned(panel * PANEL + lowest_bit(close | 1 << PANEL - 1))]
        doubtful |= ((close & close - 1 != 0) | (lanes[TAG, lane] >= MOVED)) << lane
    return doubtful


@inline
def _list_rivals(
    tile: Ints2, scratch: GridScratch, lane: int, outside: bool, centres: GridCentres, rivals: Ints
) -> int:
    """List the centres that have a chance, and return their count."""
    lanes, count = scratch.lanes, 0
    limit = np.int32(NEVER) if outside or lanes[TAG, lane] >= MOVED else lanes[LIMIT, lane]
    if len(scratch.scores):
        for centre in range(unsigned(len(centres.exact))):
            rivals[unsigned(count)] = centre
            count += scratch.scores[centre, unsigned(lane)] <= limit
        return count
    for panel in range(len(centres.panels)):
        close = _within(tile, lane, centres, panel, limit)
        while close:
            rivals[count] = rival = panel * PANEL + lowest_bit(close)
            count += rival < len(centres.exact)
            close &= close - 1
    return count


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
                    tile, beyond = tiles[first // TILE], outside >> lane & 1 != 0
                    agenda[end + 1] = _list_rivals(tile, scratch, lane, beyond, centres, agenda[end + 2 :])
                    end += agenda[end + 1]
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
