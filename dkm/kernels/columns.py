"""The grid screen for values that lie column by column, as a data frame's do."""

import numpy as np

from dkm.kernels.build import Doubles, Ints, Ints3, Longs, inline, kernel
from dkm.kernels.changes import copy
from dkm.kernels.claims import claims
from dkm.kernels.grid import GridScratch, list_rivals, screen_tile
from dkm.kernels.grid_centres import Blur, GridCentres
from dkm.kernels.lanes import Vector, cast, first_bits, lowest_bit, prefetch, signed, store, total, unsigned
from dkm.kernels.rows import STEP, Rows, nearest_of, read
from dkm.kernels.scoring import Coming
from dkm.kernels.snapping import TILE, Grid, snapped


@inline
def _codes(columns: Rows, f: int, first: int, stop: int, grid: Grid) -> Vector:
    prefetch(columns.raw, (f + 2, first * columns.item_size))
    values, at = read(columns.raw, (f, 0), columns.kind, first, stop), unsigned(f)
    return snapped((values - columns.anchor[at]) * columns.scale[at] - grid.origin[at], grid.steps)


@inline
def _draft_tiles(columns: Rows, start: int, stop: int, grid: Grid, drafts: Ints3) -> None:
    """Two columns at a time, as memory delivers a few long stretches faster than many short ones."""
    for w in range(drafts.shape[1]):
        for line in range(0, stop - start, STEP):
            low = _codes(columns, 2 * w, start + line, stop, grid)
            high = _codes(columns, min(2 * w + 1, columns.features - 1), start + line, stop, grid)
            words = cast(low, np.int32) & 0xFFFF | cast(high, np.int32) * (
                0x10000 * (2 * w + 1 < columns.features)
            )
            store(drafts, (line // TILE, w, line % TILE), words)


@inline
def _fetch(columns: Rows, row: int, point: Doubles) -> None:
    for f in range(columns.features):
        value = total(read(columns.raw, (f, 0), columns.kind, row, row + 1))
        point[f] = (value - columns.anchor[f]) * columns.scale[f]


@kernel
def label_columns(
    columns: Rows,
    grid: Grid,
    centres: GridCentres,
    blur: Blur,
    labels: Ints,
    scratch: GridScratch,
    drafts: Ints3,
    turn: Longs,
) -> None:
    """Each line of `columns.raw` is one feature."""
    found, nothing = scratch.found, Coming(columns.raw[0], signed(0))
    for start, stop in claims(turn, len(labels), len(found)):
        _draft_tiles(columns, start, stop, grid, drafts)
        for line in range(0, stop - start, TILE):
            tile = drafts[line // TILE]
            doubtful = screen_tile(tile, centres, blur, scratch, found[line:], nothing)[0]
            doubtful &= first_bits(min(TILE, stop - start - line))
            while doubtful:
                lane = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                count = list_rivals(tile, scratch, lane, centres, scratch.agenda)
                scratch.work[0] += 2 + count
                _fetch(columns, start + line + lane, scratch.point)
                found[line + lane] = nearest_of(scratch.agenda[:count], centres.exact, scratch.point)
        copy(found, labels[start:stop])
