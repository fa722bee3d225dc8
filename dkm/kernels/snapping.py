"""Rounding points to one int16 grid, and rows to its tiles."""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Floats2, Ints, Ints2, Ints3, Longs, Shorts, Shorts2, inline
from dkm.kernels.lanes import (
    NATIVE,
    Vector,
    bits,
    cast,
    dot,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    signed,
    splat,
    store,
)
from dkm.kernels.rows import STEP, Rows, fetch_before, shortened
from dkm.kernels.tiles import gather_tile

TILE = 4 * NATIVE  # rows
RADIUS = 32000.0  # steps; half a squared distance then fits int32, up to a million features
FLOATS = 2 * STEP  # float32 values at a time
_FLOAT_BYTES = 4 * FLOATS


class Grid(NamedTuple):
    """Short rows are read a tile at a time, as one long row whose anchor, scale and origin repeat."""

    origin: Doubles
    steps: float  # per unit of distance
    shortcut: Floats2  # from raw float32 values: their origin, and their steps per unit; or empty


class Tiles(NamedTuple):
    """Of the first rows. The others are rounded again on each pass."""

    words: Ints3
    outside: Longs  # for each tile, a bit for each row that may lie outside the ball
    filled: bool


class Workbench(NamedTuple):
    point: Doubles  # as long as the grid's origin
    codes: Shorts2  # (row, feature)
    in_order: Ints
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
def _snap_floats(rows: Rows, row: int, shortcut: Floats2, codes: Shorts) -> None:
    """As `snap` after `fetch`, in a third of the time. It reads up to FLOATS values past the row's end."""
    f, rounder = 0, 1.5 * 2.0**23
    while f < rows.features:
        prefetch(rows.raw, (row + rows.ahead, 4 * f))
        values = reinterpret(load(rows.raw, (row, 4 * f), _FLOAT_BYTES), np.float32)
        offsets = values - load(shortcut, (0, f), FLOATS)
        rounded = multiply_add(offsets, load(shortcut, (1, f), FLOATS), rounder)
        store(codes, f, cast(reinterpret(_to_edge(rounded, rounder), np.int32), np.int16))
        f += FLOATS


@inline
def fill_tile(batches: Rows, first: int, grid: Grid, bench: Workbench, tile: Ints2) -> int:
    """Round the rows from `first` on. Returns a bit for each that may lie outside the ball."""
    features, stop = bench.codes.shape[1], min(first + TILE, len(batches.raw))
    batch = TILE if batches.features > features else 1
    if len(grid.shortcut) and (len(batches.raw) - stop) * features >= FLOATS:
        for row in range(first, stop, batch):
            _snap_floats(batches, row, grid.shortcut, bench.codes[row - first])
    else:
        for row in range(first, stop, batch):
            rows = shortened(batches, min(batch, stop - row) * features)
            fetch_before(rows, row, bench.point, row + rows.ahead)
            snap(bench.point, grid.origin, grid.steps, bench.codes[row - first])
    gather_tile(bench.codes, bench.in_order, signed(0), len(tile), bench.tile)
    return finish_tile(bench.tile, features, tile)


@inline
def finish_tile(draft: Ints2, features: int, tile: Ints2) -> int:
    """Copy a tile but for what follows its last feature. Returns a bit for each row that may lie outside."""
    norms = splat(np.float32(0), TILE)
    for w in range(len(tile)):
        x = load(draft, (w, 0), TILE) & (-1 if 2 * w + 1 < features else 0xFFFF)
        store(tile, (w, 0), x)
        norms += cast(dot(splat(np.int32(0), TILE), x, x, False), np.float32)
    return bits(norms > (RADIUS * 0.99 - np.sqrt(features)) ** 2)
