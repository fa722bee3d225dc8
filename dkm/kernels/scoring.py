"""The scores of a tile of rows for a few centres: half their squares, less half the rows' norms."""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Ints2,
    ReadBytes,
    ReadBytes2,
    inline,
)
from dkm.kernels.grid_centres import Blur, Coded
from dkm.kernels.lanes import (
    Vector,
    cast,
    dot,
    dot_each,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    splat_each,
    unsigned,
)
from dkm.kernels.snapping import RADIUS, TILE
from dkm.kernels.tiles import PANEL, SUMS

NEVER = 2**31 - 1  # above every score
EDGE = int(0.985 * RADIUS) ** 2  # norms stop here: such a row may lie outside the ball
AT_ONCE = SUMS // TILE  # centres
_MOST_COMING = 1 << 18  # bytes; more would crowd the second cache
_AHEAD = 2048 // TILE  # words; a tile that came from farther ahead would leave the first cache again


class Coming(NamedTuple):
    """What the next tile will be read from. Memory delivers it while this one is scored."""

    start: ReadBytes
    stride: int  # bytes for each word and each AT_ONCE centres but the first


@inline
def stride_over(source: ReadBytes2, words: int, k: int) -> int:
    wanted = min(TILE * source.shape[1], _MOST_COMING)
    return min(wanted // (words * max((k - 1) // AT_ONCE, 1)) + 1, 64)


@inline
def products(tile: Ints2, centres: Coded, first: int, arriving: bool, coming: Coming) -> tuple[tuple, Vector]:
    """The scores of a few centres, and the rows' norms. An `arriving` tile is on its way from memory."""
    sums, norms = splat_each(centres.halves, first, AT_ONCE, TILE), splat(np.int32(-EDGE), TILE)
    panel, column = centres.panels[first // unsigned(PANEL)], first % unsigned(PANEL)
    passed = (first // unsigned(AT_ONCE) - unsigned(1)) * unsigned(len(tile))
    for w in range(unsigned(len(tile))):
        x = load(tile, (w, 0), TILE)
        sums, norms = dot_each(panel, (w, column), x, sums, False), minimum(dot(norms, x, x, False), 0)
        if not arriving:
            prefetch(coming.start, (passed + w) * unsigned(coming.stride))
        for lane in range(0, TILE if arriving else 0, 16):
            prefetch(tile, (w + unsigned(_AHEAD), lane))
    return sums, norms + EDGE


@inline
def half_square_of(score: Vector, norms: Vector, blur: Blur) -> Vector:
    """At least half the square between rounded points: the shifts lose under 3."""
    return maximum(cast((score >> blur.zoom) + (norms >> 1), np.float32) + 3, 0)
