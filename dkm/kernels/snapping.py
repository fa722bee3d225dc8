"""Rounding points to one int16 grid, and rows to its tiles."""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Floats2, Ints, Ints2, Ints3, ReadBytes2, Shorts, Shorts2, inline
from dkm.kernels.lanes import (
    NATIVE,
    Vector,
    cast,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    store,
    transpose,
    unsigned,
)
from dkm.kernels.rows import STEP, Rows, fetch_before, selected, shortened

TILE = 4 * NATIVE  # rows
RADIUS = 32000.0  # steps; half a squared distance then fits int32, up to a million features
FLOATS = 2 * STEP  # float32 values at a time
_FLOAT_BYTES, _PAIRS = 4 * FLOATS, 2 * TILE


class Grid(NamedTuple):
    """Short rows are read a `batch` at a time, as one long row whose anchor, scale and origin repeat."""

    batch: int  # a power of two, up to TILE
    origin: Doubles
    steps: float  # per unit of distance
    shortcut: Floats2  # from raw float32 values: their origin, and their steps per unit; or empty


class Tiles(NamedTuple):
    """Of the first rows. The others are rounded again on each pass."""

    words: Ints3
    as_bytes: ReadBytes2  # the same memory, in as many lines as it holds rows
    filled: bool


class Workbench(NamedTuple):
    point: Doubles  # as long as the grid's origin
    codes: Shorts2  # (row, feature)
    places: Ints  # of the tile's rows among the codes
    tile: Ints2


@inline
def _to_edge(rounded: Vector, rounder: float) -> Vector:
    return maximum(minimum(rounded, rounder + 32767), rounder - 32767)


@inline
def snapped(offsets: Vector, steps: float) -> Vector:
    """Round to the grid, or if beyond it or NaN, to its edge. The codes are the low 16 bits of each int64."""
    rounder = 1.5 * 2.0**52
    return reinterpret(_to_edge(multiply_add(offsets, steps, rounder), rounder), np.int64)


@inline
def snap(point: Doubles, origin: Doubles, steps: float, codes: Shorts) -> None:
    f = 0
    while f < len(point):
        store(codes, f, cast(snapped(load(point, f, STEP) - load(origin, f, STEP), steps), np.int16))
        f += STEP


@inline
def _snap_floats(rows: Rows, row: int, upcoming: int, shortcut: Floats2, codes: Shorts) -> None:
    """As `snap` after `fetch`, in a third of the time. It reads up to FLOATS values past the row's end."""
    f, rounder = 0, 1.5 * 2.0**23
    while f < rows.features:
        prefetch(rows.raw, (upcoming, 4 * f))
        values = reinterpret(load(rows.raw, (row, 4 * f), _FLOAT_BYTES), np.float32)
        offsets = values - load(shortcut, (0, f), FLOATS)
        rounded = multiply_add(offsets, load(shortcut, (1, f), FLOATS), rounder)
        store(codes, f, cast(reinterpret(_to_edge(rounded, rounder), np.int32), np.int16))
        f += FLOATS


@inline
def fill_tile(batches: Rows, first: int, grid: Grid, bench: Workbench, tile: Ints2) -> None:
    """Round the rows from `first` on."""
    features, stop = bench.codes.shape[1], min(first + TILE, len(batches.selection) or len(batches.raw))
    is_quick = (
        len(grid.shortcut) and (len(batches.raw) - 1 - selected(batches, stop - 1)) * features >= FLOATS
    )
    in_line = len(tile) == 1 and grid.batch == TILE  # the codes lie in the order of the tile's only line
    # Memory idles while rows are transposed, unless that takes only a moment at a time.
    for lane in range(0, TILE, NATIVE):
        start = first + lane
        for at in range(start, min(start + NATIVE, stop) if lane & grid.batch - 1 == 0 else 0, grid.batch):
            codes = bench.codes[unsigned(bench.places[unsigned(at - first)])]
            row, upcoming = selected(batches, at), selected(batches, at + batches.ahead)
            if is_quick:
                _snap_floats(batches, row, upcoming, grid.shortcut, codes)
            else:
                rows = shortened(batches, min(grid.batch, stop - at) * features)
                fetch_before(rows, row, bench.point, upcoming)
                snap(bench.point, grid.origin, grid.steps, codes)
        for w in range(0, 0 if in_line else len(tile), NATIVE):
            transpose(bench.codes, bench.places, lane, w, tile, lane)
    if in_line and features == 1:
        store(tile, (0, 0), cast(load(bench.codes, (0, 0), TILE), np.int32))
    elif in_line:
        store(tile, (0, 0), load(bench.codes, (0, 0), _PAIRS))
    if features % 2:  # the last word ends with the next row's first feature
        store(tile, (len(tile) - 1, 0), load(tile, (len(tile) - 1, 0), TILE) & 0xFFFF)
