"""Rounding centres to the int16 grid.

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
_LEAST_FINER, _MOST_FINER = 4, 10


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
    """Returns the count of leaders, and the longest way to one. All lead, unless a few would do."""
    k, count, widest = len(centres.exact), 0, 0.0
    may_pay = len(centres.remainders.halves) and k > PANEL and centres.exact.shape[1] >= 96
    most = k // 4 + 3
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
        if count > most:
            break
    if may_pay and count <= most:
        return count, widest
    for centre in range(k):
        centres.lines[centre] = centres.leaders[centre] = centre
    return k, 0.0


@inline
def _code(
    origin: Doubles, scale: float, finer: int, centres: GridCentres, centre: int, codes: Shorts2
) -> tuple[float, float]:
    """Round a centre's leader, and then its remainder. Returns the norms of their sum and of the latter."""
    norm = misses = splat(0.0, STEP)
    leader = signed(centres.leaders[centres.lines[centre]])
    for f in range(0, len(origin), STEP):
        zero = load(origin, f, STEP)
        rounded = cast(snapped(load(centres.exact, (leader, f), STEP) - zero, scale), np.int16)
        miss = (load(centres.exact, (centre, f), STEP) - zero) * scale - cast(rounded, np.float64)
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
    """Returns for the `Blur`: zoom, finer, leaders, a leader's longest rounding, and half the diameter.

    The rounding is in the centres' steps. `root` is that of the count of features.
    """
    worst, reach, spread, zoom, finer = 0.0, 0.0, 0.0, 0, _LEAST_FINER
    for centre in range(len(centres.exact)):
        own = square(origin, centres.exact, centre)
        reach, centres.moved[centre] = max(reach, own), np.sqrt(own) * steps > RADIUS
        spread = max(spread, square(centres.exact[0], centres.exact, centre))
    while zoom < _MOST_ZOOM and np.sqrt(reach) * steps * (2 << zoom) <= RADIUS:
        zoom += 1
    # A remainder is no longer than RADIUS, so its score fits int32.
    fine, width = steps * (1 << zoom), RADIUS / (1 << finer) - root
    # Wider huddles leave so little doubt that float64 costs less than sifting.
    leaders, widest = _find_huddles(centres, min(width, root * root * (3 + 500 / len(centres.exact))) / fine)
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
            missed = norm / (2 << zoom) - centres.rounded.halves[line]
            centres.remainders.halves[centre] = missed * (1 << finer)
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
