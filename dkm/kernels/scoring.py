"""Centres on the int16 grid, and their scores for a tile of rows.

A centre outside the ball that the grid covers is moved onto it, which can only shorten its distance to a row
inside. Centres that huddle near the middle, as those of noisy data do, are rounded in finer steps. If they
form a few huddles elsewhere, only each huddle's leader is rounded. What is left of a centre is its remainder.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles,
    Doubles2,
    Floats,
    Ints,
    Ints2,
    Ints3,
    ReadBytes,
    ReadBytes2,
    Shorts,
    Shorts2,
    inline,
    kernel,
)
from dkm.kernels.lanes import (
    Vector,
    cast,
    dot,
    dot_each,
    load,
    maximum,
    minimum,
    prefetch,
    signed,
    splat,
    splat_each,
    store,
    total,
    unsigned,
)
from dkm.kernels.rows import STEP, manhattan, square
from dkm.kernels.snapping import RADIUS, TILE, snapped
from dkm.kernels.tiles import PANEL, SUMS

NEVER = 2**31 - 1  # above every score
EDGE = int(0.985 * RADIUS) ** 2  # norms stop here: such a row may lie outside the ball
AT_ONCE = SUMS // TILE  # centres
_MOST_ZOOM = 6  # so that a score and its margin still fit int32
_LEAST_FINER, _MOST_FINER = 4, 10
_MOST_COMING = 1 << 18  # bytes; more would crowd the second cache
_AHEAD = 2048 // TILE  # words; a tile that came from farther ahead would leave the first cache again


class Coded(NamedTuple):
    panels: Ints3  # negated
    halves: Ints  # so that a score is (|x - c|^2 - |x|^2) / 2, times 2^zoom


class GridCentres(NamedTuple):
    """A `line` of scores is a centre's, or the best of a `span` of centres: whole panels, 64 at most."""

    exact: Doubles2
    rounded: Coded
    remainders: Coded  # what the rounding took from the scores, times 2^finer; or empty
    lines: Ints  # of each centre's leader
    leaders: Ints  # of each line
    moved: Ints  # 1 for a centre that lies outside the ball
    marks: Floats  # the count of lines plus each one's number, so that a sum of marks tells one from several
    span: int


class Blur(NamedTuple):
    """What rounding can hide, in the steps of the rows."""

    steps: float  # per unit of distance
    zoom: int  # the centres' steps are 2^zoom times as fine
    finer: int  # those of the remainders are 2^finer times as fine again
    leaders: int  # their count; if there are fewer than centres, every tile must be sifted
    of_row: float
    of_centre: float
    diameter: float  # at least any two rounded centres' Manhattan distance, over the root of the features


class Coming(NamedTuple):
    """What the next tile will be read from. Memory delivers it while this one is scored."""

    start: ReadBytes
    stride: int  # bytes for each word and each AT_ONCE centres but the first


@inline
def stride_over(source: ReadBytes2, words: int, k: int) -> int:
    wanted = min(TILE * source.shape[1], _MOST_COMING)
    return min(wanted // (words * max((k - 1) // AT_ONCE, 1)) + 1, 64)


@inline
def _place(codes: Shorts, centre: int, panels: Ints3) -> int:
    """Returns the norm."""
    norm = 0
    for w in range(panels.shape[1]):
        low, high = codes[2 * w], codes[2 * w + 1]
        panels[centre // PANEL, w, centre % PANEL] = (-high << 16) | (-low & 0xFFFF)
        norm += low * low + high * high
    return norm


@inline
def _find_huddles(centres: GridCentres, width: float) -> tuple[int, float]:
    """Returns the count of leaders and the longest way to one. All lead unless that would save many products."""
    k, count, widest = len(centres.exact), 0, 0.0
    may_pay = len(centres.remainders.halves) and k > PANEL and centres.exact.shape[1] >= 96
    for centre in range(k if may_pay else 0):
        line = count
        for other in range(0 if centres.moved[centre] else count):
            leader = signed(centres.leaders[other])
            way = np.sqrt(square(centres.exact[centre], centres.exact, leader))
            if way < width and not centres.moved[leader]:
                line, widest = other, max(widest, way)
                break
        centres.lines[centre], centres.leaders[count] = line, centre
        count += line == count
        if 2 * count > k:
            break
    if may_pay and 2 * count <= k:
        return count, widest
    for centre in range(k):
        centres.lines[centre] = centres.leaders[centre] = centre
    return k, 0.0


@inline
def _code(
    origin: Doubles, scale: float, finer: int, centres: GridCentres, centre: int, codes: Shorts2
) -> tuple[float, float]:
    """Round a centre's leader, and then its remainder. Returns the norms of their sum and of the remainder."""
    norm = misses = splat(0.0, STEP)
    leader = signed(centres.leaders[centres.lines[centre]])
    for f in range(0, len(origin), STEP):
        rounded = cast(
            snapped(load(centres.exact, (leader, f), STEP) - load(origin, f, STEP), scale), np.int16
        )
        miss = (load(centres.exact, (centre, f), STEP) - load(origin, f, STEP)) * scale - cast(
            rounded, np.float64
        )
        remainder = cast(snapped(miss, np.float64(1 << finer)), np.int16)
        store(codes, (0, f), rounded)
        store(codes, (1, f), remainder)
        both = cast(rounded, np.float64) + cast(remainder, np.float64) * (1 / (1 << finer))
        norm, misses = norm + both * both, misses + miss * miss
    return total(norm), total(misses)


@kernel
def code_grid_centres(
    origin: Doubles, steps: float, root: float, centres: GridCentres, codes: Shorts2
) -> tuple[int, int, int, float, float]:
    """Returns three fields of the `Blur`, the longest rounding of a leader in its own steps, and half the diameter.

    `root` is that of the count of features.
    """
    worst, reach, spread, zoom, finer = 0.0, 0.0, 0.0, 0, _LEAST_FINER
    for centre in range(len(centres.exact)):
        own = square(origin, centres.exact, centre)
        reach, centres.moved[centre] = max(reach, own), np.sqrt(own) * steps > RADIUS
        spread = max(spread, square(centres.exact[0], centres.exact, centre))
    while zoom < _MOST_ZOOM and np.sqrt(reach) * steps * (2 << zoom) <= RADIUS:
        zoom += 1
    # A remainder is no longer than RADIUS, so its score fits int32.
    fine = steps * (1 << zoom)
    leaders, widest = _find_huddles(centres, (RADIUS / (1 << finer) - root) / fine)
    while finer < _MOST_FINER and (widest * fine + root) * (2 << finer) <= RADIUS:
        finer += 1
    for centre in range(len(centres.exact)):
        line, outside = signed(centres.lines[centre]), centres.moved[centre]
        scale = RADIUS / np.sqrt(square(origin, centres.exact, centre)) if outside else fine
        norm, miss = _code(origin, scale, finer, centres, centre, codes)
        if centres.leaders[line] == centre:
            centres.rounded.halves[line] = _place(codes[0], line, centres.rounded.panels) >> 1 + zoom
            worst = max(worst, miss)
        if len(centres.remainders.halves):
            _place(codes[1], centre, centres.remainders.panels)
            centres.remainders.halves[centre] = (norm / (2 << zoom) - centres.rounded.halves[line]) * (
                1 << finer
            )
        if centres.span == 1:
            centres.marks[centre] = len(centres.marks) * (1 + outside) + centre
    radius = min(np.sqrt(min(reach, spread)) * steps, RADIUS)
    if len(centres.exact) <= PANEL and np.sqrt(reach) * steps <= RADIUS:
        widest = 0.0
        for centre in range(len(centres.exact)):
            for other in range(centre):
                widest = max(widest, manhattan(centres.exact[centre], centres.exact, other))
        radius = widest * steps / (2 * root)
    return zoom, finer, leaders, np.sqrt(worst), radius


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
