"""Rounding centres to the int16 grid.

A centre outside the ball that the grid covers is moved onto it, which can only shorten its distance to a row
inside. If all centres lie near the middle, as those of noisy data do, they are rounded in finer steps. If
many huddle, only each huddle's leader is rounded, and the middle leads the others. What is left of a centre
is its remainder, which has steps of its own.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import (
    Doubles,
    Doubles2,
    Floats,
    Ints,
    Ints3,
    Shorts,
    Shorts2,
    inline,
    kernel,
)
from dkm.kernels.lanes import (
    cast,
    load,
    signed,
    splat,
    store,
    total,
)
from dkm.kernels.rows import STEP, manhattan, square
from dkm.kernels.snapping import RADIUS, snapped
from dkm.kernels.tiles import PANEL

_MOST_ZOOM = 6  # so that a score and its margin still fit int32
_MOST_FINER = 10
MIDDLE = -1  # in place of a leader


class Coded(NamedTuple):
    panels: Ints3  # negated
    halves: Ints  # so that a score is (|x - c|^2 - |x|^2) / 2, times 2^zoom


class GridCentres(NamedTuple):
    """A `line` of scores is a centre's, or the best of a `span` of centres: whole panels, 64 at most."""

    exact: Doubles2
    radii: Doubles  # their distances from the grid's origin
    rounded: Coded
    remainders: Coded  # what the rounding took from the scores, times 2^finer; or empty
    finer: Ints  # a remainder's steps are 2^finer times as fine as the rounded centres'
    misses: Floats  # how far rounding moves each remainder, in the steps of the rounded centres
    sways: Floats  # each remainder's Manhattan length, in those steps
    lines: Ints  # of each centre's leader
    leaders: Ints  # of each line
    moved: Ints  # 1 for a centre that lies outside the ball
    marks: Floats  # the count of lines plus each one's number, so that a sum of marks tells one from several
    span: int


class Blur(NamedTuple):
    """What rounding can hide, in the steps of the rows."""

    steps: float  # per unit of distance
    zoom: int  # the centres' steps are 2^zoom times as fine
    leaders: int  # their count; if there are fewer than centres, every tile must be sifted
    of_row: float
    of_centre: float
    diameter: float  # at least any two rounded centres' Manhattan distance, over the root of the features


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
def _find_leader(centres: GridCentres, centre: int, width: float) -> int:
    """Among the earlier centres that follow no other."""
    for other in range(centre):
        is_free = centres.leaders[centres.lines[other]] in (MIDDLE, other) and not centres.moved[other]
        may_be_near = is_free and abs(centres.radii[centre] - centres.radii[other]) < width
        if may_be_near and np.sqrt(square(centres.exact[centre], centres.exact, other)) < width:
            return other
    return MIDDLE


@inline
def _find_huddles(centres: GridCentres, width: float) -> int:
    """Returns the count of leaders. Each centre is its own, unless many huddle."""
    k, count, loners = len(centres.exact), 1, 0
    pays, centres.leaders[0] = (
        len(centres.remainders.halves) and k > PANEL and centres.exact.shape[1] >= 96,
        MIDDLE,
    )
    for centre in range(k if pays else 0):
        is_aside = centres.radii[centre] > width
        leader = _find_leader(centres, centre, width) if is_aside and not centres.moved[centre] else MIDDLE
        if leader != MIDDLE and not centres.lines[leader]:
            centres.lines[leader], centres.leaders[count] = count, leader
            count, loners = count + 1, loners - 1
        centres.lines[centre] = 0 if leader == MIDDLE else centres.lines[leader]
        loners += is_aside and leader == MIDDLE
        if 3 * loners > min(2 * centre + 36, 2 * k):
            pays = False
            break
    if pays:
        return count
    for centre in range(k):
        centres.lines[centre] = centres.leaders[centre] = centre
    return k


@inline
def _code(
    origin: Doubles, leader: Doubles, point: Doubles, scale: float, finer: float, codes: Shorts2
) -> tuple[float, float, float]:
    """Round a leader, and then a point's remainder. Returns the norms of their sum and of the two misses."""
    norm = first = second = splat(0.0, STEP)
    for f in range(0, len(origin), STEP):
        zero = load(origin, f, STEP)
        rounded = cast(snapped(load(leader, f, STEP) - zero, scale), np.int16)
        place = (load(point, f, STEP) - zero) * scale
        miss = place - cast(rounded, np.float64)
        remainder = cast(snapped(miss, finer), np.int16)
        store(codes, (0, f), rounded)
        store(codes, (1, f), remainder)
        both = cast(rounded, np.float64) + cast(remainder, np.float64) * (1 / finer)
        norm, first = norm + both * both, first + miss * miss
        second += (place - both) * (place - both)
    return total(norm), total(first), total(second)


@kernel
def code_grid_centres(
    origin: Doubles, steps: float, root: float, centres: GridCentres, codes: Shorts2
) -> tuple[int, int, float, float]:
    """Returns for the `Blur`: zoom, leaders, a centre's longest rounding, and half the diameter.

    The rounding is in the centres' steps. `root` is that of the count of features.
    """
    worst, reach, spread, zoom = 0.0, 0.0, 0.0, 0
    for centre in range(len(centres.exact)):
        centres.radii[centre] = own = np.sqrt(square(origin, centres.exact, centre))
        reach, centres.moved[centre] = max(reach, own), own * steps > RADIUS
        spread = max(spread, square(centres.exact[0], centres.exact, centre))
    while zoom < _MOST_ZOOM and reach * steps * (2 << zoom) <= RADIUS:
        zoom += 1
    fine = steps * (1 << zoom)
    # Wider huddles leave so little doubt that float64 costs less than sifting.
    leaders = _find_huddles(centres, min(RADIUS / 4, root * root * (3 + 500 / len(centres.exact))) / fine)
    for centre in range(len(centres.exact)):
        line, outside, finer = signed(centres.lines[centre]), centres.moved[centre], 0
        leader = origin if centres.leaders[line] == MIDDLE else centres.exact[centres.leaders[line]]
        scale = RADIUS / centres.radii[centre] if outside else fine
        way = np.sqrt(square(leader, centres.exact, centre)) * scale + root
        while finer < _MOST_FINER and way * (2 << finer) <= RADIUS:  # so that its score fits int32
            finer += 1
        norm, first, second = _code(
            origin, leader, centres.exact[centre], scale, np.float64(1 << finer), codes
        )
        worst = max(worst, second, first if centres.leaders[line] == centre else 0)
        if centres.leaders[line] in (MIDDLE, centre):
            centres.rounded.halves[line] = _place(codes[0], line, centres.rounded.panels) >> 1 + zoom
        if len(centres.remainders.halves):
            _place(codes[1], centre, centres.remainders.panels)
            missed = norm / (2 << zoom) - centres.rounded.halves[line]
            centres.remainders.halves[centre] = missed * (1 << finer)
            centres.sways[centre] = manhattan(leader, centres.exact, centre) * fine
            centres.finer[centre], centres.misses[centre] = (
                finer,
                np.sqrt(second) + 0.01 * root / (1 << finer),
            )
        if centres.span == 1:
            centres.marks[centre] = len(centres.marks) * (1 + outside) + centre
    radius = min(min(reach, np.sqrt(spread)) * steps, RADIUS)
    if len(centres.exact) <= PANEL and reach * steps <= RADIUS:
        widest = 0.0
        for centre in range(len(centres.exact)):
            for other in range(centre):
                widest = max(widest, manhattan(centres.exact[centre], centres.exact, other))
        radius = widest * steps / (2 * root)
    return zoom, leaders, np.sqrt(worst), radius
