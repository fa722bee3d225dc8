"""A second look at a tile in which the grid leaves many rows in doubt.

That happens where centres lie much nearer to each other than to their rows. Scoring the remainders of the
centres undoes their rounding. The rows' rounding then sways two scores only as far as the centres differ.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Ints2, apart, inline
from dkm.kernels.grid_centres import MIDDLE, Blur, GridCentres
from dkm.kernels.lanes import (
    Vector,
    cast,
    load,
    minimum,
    on_stack,
    signed,
    splat,
    sqrt,
    store,
    truth,
    unsigned,
    where,
)
from dkm.kernels.rows import manhattan
from dkm.kernels.scoring import AT_ONCE, NEVER, Coming, half_square_of, products
from dkm.kernels.snapping import RADIUS, TILE
from dkm.kernels.tiles import gather_tile

ROUGH, FINE = 1, 2


class Sieve(NamedTuple):
    scores: Ints2  # (centre, row)
    margins: Ints2  # for each two centres; the first is 0 until a tile needs them, and then ROUGH or FINE


@inline
def _margin(centres: GridCentres, blur: Blur, centre: int, other: int, by_leader: bool) -> int:
    """A row's rounding changes no feature by more than 0.51 steps."""
    if centres.moved[centre] or centres.moved[other]:
        return int(blur.of_row * 2 * RADIUS) + 1
    if by_leader:
        return int(0.511 * (centres.sways[centre] + centres.sways[other])) + 1
    return (
        int(0.51 * manhattan(centres.exact[centre], centres.exact, other) * blur.steps * (1 << blur.zoom)) + 1
    )


@inline
def _find_margins(centres: GridCentres, blur: Blur, margins: Ints2, is_rough: bool) -> None:
    """The way to another huddle goes by the leader, whose margins are known. If rough, so does any way."""
    for centre in range(len(margins)):
        leader = signed(centres.leaders[centres.lines[centre]])
        leader = centre if leader == MIDDLE else leader
        to_leader = _margin(centres, blur, centre, leader, truth(False))
        for other in range(centre + 1):
            is_alike = centres.lines[other] == centres.lines[centre]
            if leader == centre or is_alike:
                margins[centre, other] = _margin(centres, blur, centre, other, is_rough and is_alike)
            else:
                margins[centre, other] = to_leader + margins[leader, other]
            margins[other, centre] = margins[centre, other]
        margins[centre, centre] = ROUGH if is_rough else FINE


@apart
def sift(
    tile: Ints2,
    norms: Vector,
    centres: GridCentres,
    blur: Blur,
    sieve: Sieve,
    scores: Ints2,
    work: int,
    coming: Coming,
) -> Vector:
    """Replace the scores by 0 if the centre has a chance, or else 1. Returns `half_square_of` the best."""
    k, fine, favourites = unsigned(len(sieve.margins)), sieve.scores, on_stack(np.int32, TILE)
    # Fine margins take a distance for each pair, so they wait until doubt has cost as much.
    is_rough = blur.leaders < len(centres.exact) and 2 * work < len(centres.exact) ** 2
    if sieve.margins[0, 0] < (ROUGH if is_rough else FINE):
        _find_margins(centres, blur, sieve.margins, is_rough)
    for first in range(unsigned(0), k, unsigned(AT_ONCE)):
        store(fine, (first, 0), products(tile, centres.remainders, first, truth(False), coming)[0])
    best, favourite = splat(np.int32(NEVER), TILE), splat(np.int32(0), TILE)
    miss = splat(np.float32(0), TILE)
    for centre in range(k):
        own = load(scores, (centres.lines[centre], 0), TILE) + (
            load(fine, (centre, 0), TILE) >> centres.finer[centre]
        )
        store(fine, (centre, 0), own)
        favourite = where(own < best, centre, favourite)
        miss = where(own < best, centres.misses[centre], miss)
        best = minimum(own, best)
    half_square = half_square_of(best, norms, blur)
    # What a remainder misses by counts times the distance. Shifts lose under 2.
    reach = sqrt(2 * half_square) * 1.01 + (4 * blur.of_row + 3)
    best += cast(reach * miss, np.int32) + 6
    store(favourites, 0, favourite)
    gather_tile(sieve.margins, favourites, signed(0), signed(k), scores[:k])
    for centre in range(k):
        limit = best + load(scores, (centre, 0), TILE) + cast(reach * centres.misses[centre], np.int32)
        store(scores, (centre, 0), where(load(fine, (centre, 0), TILE) > limit, splat(np.int32(1), TILE), 0))
    for line in range(k, unsigned(len(scores))):
        store(scores, (line, 0), splat(np.int32(1), TILE))
    return half_square
