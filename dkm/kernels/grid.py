"""The screen for few features or few centres: every row against every centre, on one int16 grid.

Products of grid points are exact integers, and rounding moves a row by at most sqrt(d) / 2 steps. With what
it moves a centre, that bounds the error of a score, and only a row whose two best scores are closer needs
float64. A row outside the ball that the grid covers is labelled in float64 alone.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles,
    Ints,
    Ints2,
    Longs,
    Longs2,
    apart,
    inline,
    kernel,
)
from dkm.kernels.changes import copy, follow_labels
from dkm.kernels.claims import claims
from dkm.kernels.grid_centres import Blur, GridCentres
from dkm.kernels.keys import key_of, keys_of
from dkm.kernels.lanes import (
    Vector,
    bits,
    cast,
    dot,
    first_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    minimum_of,
    multiply_add,
    prefetch,
    reinterpret,
    signed,
    splat,
    sqrt,
    store,
    total,
    truth,
    unsigned,
    where,
)
from dkm.kernels.rows import Rows, fetch_before, nearest_of, request, selected, square
from dkm.kernels.scoring import (
    AT_ONCE,
    EDGE,
    NEVER,
    Coming,
    half_square_of,
    products,
    stride_over,
)
from dkm.kernels.sifting import Sieve, sift
from dkm.kernels.snapping import TILE, Grid, Tiles, Workbench, fill_tile
from dkm.kernels.tiles import PANEL
from dkm.kernels.totals import Ledger

AGENDA = 2048  # worked off when longer; one more tile can add TILE x (k + 2)
_FEW_VALUES = 128  # of all centres: to measure them takes less time than to choose among them
_HALF_OF_ONE = (127 << 22) + 1  # added to half a float32's bits, it gives up to 6% more than the root


class GridScratch(NamedTuple):
    point: Doubles
    scores: Ints2  # (line, row)
    limits: Ints  # by row of the tile: the score under which a centre has a chance
    norms: Ints  # by row of the tile
    found: Ints  # the labels of a run of rows
    keys: Ints  # of the same run
    alarms: Ints  # of the same run
    changed: Ints
    agenda: Ints
    bench: Workbench
    sieve: Sieve
    work: Longs  # the length of all agendas, and how much of it is of rows that meet every centre


@inline
def _score(tile: Ints2, centres: GridCentres, scores: Ints2, coming: Coming) -> tuple[Vector, Vector]:
    """Write the lines of scores, and return their best and the rows' norms."""
    sums, norms = products(tile, centres.rounded, unsigned(0), truth(True), coming)
    best = least = minimum_of(sums)
    if centres.span == 1:
        store(scores, (0, 0), sums)
        for first in range(unsigned(AT_ONCE), unsigned(len(scores)), unsigned(AT_ONCE)):
            sums = products(tile, centres.rounded, first, truth(False), coming)[0]
            store(scores, (first, 0), sums)
            best = minimum(best, minimum_of(sums))
        return best, norms
    first, span = unsigned(AT_ONCE), unsigned(centres.span)
    for line in range(unsigned(len(scores))):
        while first < line * span + span:
            least = minimum(
                least, minimum_of(products(tile, centres.rounded, first, truth(False), coming)[0])
            )
            first += unsigned(AT_ONCE)
        store(scores, (line, 0), least)
        best, least = minimum(best, least), splat(np.int32(NEVER), TILE)
    return best, norms


@inline
def _within(tile: Ints2, lane: int, centres: GridCentres, first: int, limit: np.int32) -> int:
    """Score one row again. Returns a bit for each centre of the span that scores under `limit`."""
    close = offset = 0
    while offset < centres.span:
        scores = load(centres.rounded.halves, first + offset, PANEL)
        panel = unsigned(first + offset) // unsigned(PANEL)
        for w in range(unsigned(len(tile))):
            scores = dot(
                scores, tile[w, unsigned(lane)], load(centres.rounded.panels, (panel, w, 0), PANEL), False
            )
        close, offset = close | bits(scores < limit) << offset, offset + PANEL
    return close


@inline
def _margin(half_square: Vector, blur: Blur) -> Vector:
    """How far above the best score that of the nearest centre can lie.

    With r the distance to the best, the centres' rounding adds up to 2r times its length. The row's adds its
    length times the distance between the two centres, which is about 2r at most, or times the `diameter`.
    """
    zoom, error = 1 << blur.zoom, blur.of_row + blur.of_centre
    squared = half_square * (8 * (zoom * error) ** 2)
    loose = reinterpret((reinterpret(squared, np.int32) >> 1) + _HALF_OF_ONE, np.float32)
    huddled = multiply_add(loose, blur.of_centre / error, zoom * blur.of_row * blur.diameter)
    return cast(minimum(loose, huddled) + (2 * zoom * error * error + 2), np.int32)


@inline
def _tally(scores: Ints2, limit: Vector, centres: GridCentres) -> Vector:
    """The number of the only line under the limit; for several, about that many times the count of lines."""
    marks = splat(np.float32(-len(scores)), TILE)
    for line in range(unsigned(len(scores))):
        marks = where(load(scores, (line, 0), TILE) < limit, marks + centres.marks[line], marks)
    return marks


@inline
def _is_crowded(marks: Vector, norms: Vector, lines: int) -> bool:
    """Whether to measure the rivals in float64 would take longer than to score the tile again."""
    costs = where((marks >= lines) & (norms < EDGE), marks + 4 * lines, 0)
    return total(costs) > 4 * lines * lines


@inline
def screen_tile(
    tile: Ints2, centres: GridCentres, blur: Blur, scratch: GridScratch, found: Ints, coming: Coming
) -> tuple[int, Vector]:
    """Score a tile, and write the likely labels.

    Returns a bit for each row whose label is not certain, and for the others about half the square to it.
    """
    scores = scratch.scores
    by_leaders = blur.leaders < len(centres.exact)
    best, norms = _score(tile, centres, scores[: blur.leaders] if by_leaders else scores, coming)
    half_square = half_square_of(best, norms, blur)
    limit = best + _margin(half_square, blur)
    marks = _tally(scores, limit, centres)
    if by_leaders or (len(centres.remainders.halves) and _is_crowded(marks, norms, len(scores))):
        half_square = sift(tile, norms, centres, blur, scratch.sieve, scores, scratch.work[0], coming)
        limit = splat(np.int32(1), TILE)
        marks = _tally(scores, limit, centres)
    doubtful = bits((marks >= len(scores)) | (norms == EDGE))
    store(found, 0, cast(minimum(marks, len(scores) - 1), np.int32))
    store(scratch.limits, 0, limit)
    store(scratch.norms, 0, norms)
    for lane in range(TILE if centres.span > 1 else 0):
        first = max(signed(found[lane]), 0) * centres.span
        close = _within(tile, lane, centres, first, scratch.limits[lane])
        found[lane] = label = first + lowest_bit(close | 1 << centres.span - 1)
        doubtful |= ((close & close - 1 != 0) | centres.moved[unsigned(label)]) << lane
    return doubtful, half_square


@apart
def _set_alarms(scores: Ints2, row_norms: Ints, blur: Blur, now: int, alarms: Ints) -> None:
    """`now` plus a floor under the lead of each row's best centre. A sifted tile shows no lead."""
    best = second = splat(np.int32(NEVER), TILE)
    for line in range(unsigned(len(scores))):
        own = load(scores, (line, 0), TILE)
        best, second = minimum(best, own), minimum(second, maximum(best, own))
    norms = load(row_norms, 0, TILE)
    lead = sqrt(2 * half_square_of(second, norms, blur)) - sqrt(2 * half_square_of(best, norms, blur))
    store(alarms, 0, cast(lead - 2 * (blur.of_row + blur.of_centre + 3), np.int32) + now)


@inline
def list_rivals(tile: Ints2, scratch: GridScratch, lane: int, centres: GridCentres, rivals: Ints) -> int:
    """List the centres that have a chance, and return their count."""
    limit, count, outside = scratch.limits[lane], unsigned(0), scratch.norms[lane] == EDGE
    outside |= centres.exact.size <= _FEW_VALUES
    for start in range(0, 0 if outside else len(scratch.scores), 64):
        near, line = 0, unsigned(min(start + 64, len(scratch.scores)))
        while line > unsigned(start):
            line -= unsigned(1)
            near = 2 * near + (scratch.scores[line, unsigned(lane)] < limit)
        while near:
            first, near = (start + lowest_bit(near)) * centres.span, near & near - 1
            close = _within(tile, lane, centres, first, limit) if centres.span > 1 else 1
            while close:
                rivals[count] = rival = first + lowest_bit(close)
                outside |= centres.moved[unsigned(rival)] != 0
                count, close = count + unsigned(1), close & close - 1
    for centre in range(len(centres.exact) if outside else 0):
        rivals[centre] = centre
    return len(centres.exact) if outside else signed(count)


@kernel
def label_on_grid(
    rows: Rows,
    batches: Rows,
    grid: Grid,
    kept: Tiles,
    centres: GridCentres,
    blur: Blur,
    labels: Ints,
    keys: Ints,
    alarms: Ints,
    now: int,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: GridScratch,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if any. Fresh rows have no label.

    If there is room for `keys`, each row gets that of a rough square to its centre. If there is for `alarms`,
    each gets its lead added to `now`.
    """
    agenda, found = scratch.agenda, scratch.found
    for start, stop in claims(turn, len(labels), len(scratch.changed)):
        is_rounded = kept.filled and start < len(kept.as_bytes)
        source = kept.as_bytes if is_rounded else rows.raw
        end, stride = 0, stride_over(source, len(scratch.bench.tile), len(centres.exact))
        stride *= is_rounded or not len(rows.selection)
        for first in range(start, stop, TILE):
            number = first // TILE
            is_kept = number < len(kept.words)
            tile = kept.words[number] if is_kept else scratch.bench.tile
            if not (is_kept and kept.filled):
                fill_tile(batches, first, grid, scratch.bench, tile)
            for lane in range(0, TILE, 16):
                prefetch(labels, first + lane)
                if len(keys):
                    prefetch(keys, first + lane)
            coming = Coming(source[first + TILE], stride)
            doubtful, half_square = screen_tile(tile, centres, blur, scratch, found[first - start :], coming)
            if len(keys):
                store(
                    scratch.keys, first - start, keys_of(cast(half_square, np.float64) * (2 / grid.steps**2))
                )
            if len(alarms):
                scores = scratch.scores[: len(centres.exact)]
                _set_alarms(scores, scratch.norms, blur, now, scratch.alarms[first - start :])
            # Rows that need their raw values wait on an agenda while memory delivers them.
            doubtful &= first_bits(min(TILE, stop - first))
            while doubtful:
                lane = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                request(rows, selected(rows, first + lane))
                count = list_rivals(tile, scratch, lane, centres, agenda[end + 2 :])
                agenda[end], agenda[end + 1], end = first + lane - start, count, end + 2 + count
            if end > AGENDA or first + TILE >= stop:
                item = 0  # a row, counted from `start`, and then a count of rivals and those
                while item < end:
                    line, rivals = agenda[item], agenda[item + 2 : item + 2 + agenda[item + 1]]
                    item += 2 + len(rivals)
                    upcoming = selected(rows, start + (agenda[item] if item < end else line))
                    fetch_before(rows, selected(rows, start + line), scratch.point, upcoming)
                    found[line] = nearest_of(rivals, centres.exact, scratch.point)
                    scratch.alarms[line] = now
                    scratch.work[1] += len(rivals) if len(rivals) == len(centres.exact) else 0
                    if len(keys):
                        scratch.keys[line] = key_of(square(scratch.point, centres.exact, signed(found[line])))
                scratch.work[0], end = scratch.work[0] + end, 0
        own = labels[start:stop]
        before = own[:0] if fresh else own
        follow_labels(rows, start, before, found[: len(own)], scratch.changed, ledger, totals, scratch.point)
        copy(found, own)
        copy(scratch.keys, keys[start:stop])
        copy(scratch.alarms, alarms[start:stop])
