"""PAM's swaps. Each row knows its two nearest medoids, so one walk over the rows prices a candidate
against all k medoids at once (Schubert & Rousseeuw 2021).

A lane is a candidate, and adds its rows in their order. So a price does not depend on who computes it.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba.core import types

from dkm.kernels.build import Doubles, Doubles2, Longs, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import (
    NATIVE,
    Vector,
    bits,
    fused,
    load,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    total,
    where,
)
from dkm.kernels.medoids import COSINE, EUCLIDEAN, MANHATTAN
from dkm.kernels.rows import STEP

Doubles3 = Annotated[np.ndarray, types.float64[:, :, ::1]]
ReadDoubles2 = Annotated[np.ndarray, types.Array(types.float64, 2, "C", readonly=True)]

PRECOMPUTED = 3
ROUNDING = 1e-13  # a swap must gain this share of the cost, or equal medoids could trade places for ever
TILE = 32 if NATIVE == 16 else 8  # candidates; their sums for four rows take half the registers


class Space(NamedTuple):
    metric: int
    points: ReadDoubles2  # (row, feature), or if precomputed (medoid, row), perhaps padded
    tiles: Doubles3  # the points again, as (tile, feature, lane)
    weights: Doubles  # like every array by row, padded with zeros to whole tiles


class Service(NamedTuple):
    """The medoids, and the two that lie nearest to each row."""

    medoids: Longs
    tiles: Doubles3  # of their points
    nearest: Longs
    next_nearest: Longs
    near: Doubles
    next_near: Doubles


@inline
def _finish(sums: Vector, metric: int) -> Vector:
    if metric == EUCLIDEAN:
        return sqrt(sums)
    return sums * (0.5 if metric == COSINE else 1.0)  # between unit vectors, 1 - cos is half the square


@inline
def _measure(space: Space, tile: Doubles2, a: int, b: int, c: int, d: int) -> tuple[Vector, ...]:
    """From the points of a tile to four rows, which is enough to keep the processor busy."""
    points = space.points
    p = q = r = s = splat(0.0, TILE)
    if space.metric == MANHATTAN:
        for f in range(len(tile)):
            x = load(tile, (f, 0), TILE)
            p, q = p + magnitude(x - points[a, f]), q + magnitude(x - points[b, f])
            r, s = r + magnitude(x - points[c, f]), s + magnitude(x - points[d, f])
    else:
        for f in range(len(tile)):
            x = load(tile, (f, 0), TILE)
            t, u, v, w = x - points[a, f], x - points[b, f], x - points[c, f], x - points[d, f]
            p, q, r, s = fused(t, t, p), fused(u, u, q), fused(v, v, r), fused(w, w, s)
    metric = space.metric
    return _finish(p, metric), _finish(q, metric), _finish(r, metric), _finish(s, metric)


@inline
def _measure_four(space: Space, tile: Doubles2, row: int) -> tuple[Vector, ...]:
    end = len(space.points) - 1
    return _measure(space, tile, min(row, end), min(row + 1, end), min(row + 2, end), min(row + 3, end))


@inline
def _measure_all(space: Space, tiles: Doubles3, row: int, line: Doubles) -> None:
    for number in range(len(tiles)):
        store(line, number * TILE, _measure(space, tiles[number], row, row, row, row)[0])


@kernel
def fill_matrix(space: Space, matrix: Doubles2, turn: Longs) -> None:
    """All distances, each measured once. The matrix is padded to whole tiles."""
    for number, _ in claims(turn, len(space.tiles), 1):
        first = number * TILE
        for start in range(first, len(space.points), TILE):
            for row in range(start, start + TILE, 4):
                far = _measure_four(space, space.tiles[number], row)
                for i in range(4):
                    store(matrix, (row + i, first), far[i])
            for column in range(first, first + TILE if start > first else first):
                for row in range(start, start + TILE):
                    matrix[column, row] = matrix[row, column]


@inline
def _put_in_lane(space: Space, row: int, tile: Doubles2, lane: int) -> None:
    for f in range(len(tile)):
        tile[f, lane] = space.points[row, f]


@inline
def _charge(space: Space, service: Service, row: int, far: Vector, gain: Vector, losses: Doubles2) -> Vector:
    """A row gains from a nearer candidate whichever medoid goes. Otherwise it loses if its own goes."""
    near, own, weight = service.near[row], service.nearest[row], space.weights[row]
    loss = minimum(maximum(far, near), service.next_near[row]) - near
    store(losses, (own, 0), fused(loss, weight, load(losses, (own, 0), TILE)))
    return fused(minimum(far - near, 0.0), weight, gain)


@kernel
def price_candidates(
    space: Space,
    service: Service,
    candidates: Longs,
    prices: Doubles,
    tile: Doubles2,
    losses: Doubles2,
    looked_up: Doubles2,
    turn: Longs,
) -> None:
    """By how much the cost changes if each candidate replaces the medoid that suits it best."""
    rows = len(space.points)
    for first, last in claims(turn, len(candidates), TILE):
        for lane in range(last - first):
            _put_in_lane(space, candidates[first + lane], tile, lane)
        gain = splat(0.0, TILE)
        for medoid in range(len(losses)):
            store(losses, (medoid, 0), gain)
        if space.metric == PRECOMPUTED:
            for start in range(0, rows, len(looked_up)):
                count = min(len(looked_up), rows - start)
                for lane in range(last - first):
                    run = space.points[candidates[first + lane], start : start + count]
                    for i in range(0, count, STEP):
                        prefetch(run, count + i)
                    for i in range(count):
                        looked_up[i, np.uint64(lane)] = run[i]
                for i in range(count):
                    gain = _charge(space, service, start + i, load(looked_up, (i, 0), TILE), gain, losses)
        else:
            for row in range(0, rows, 4):
                far = _measure_four(space, tile, row)
                gain = _charge(space, service, row, far[0], gain, losses)
                gain = _charge(space, service, row + 1, far[1], gain, losses)
                gain = _charge(space, service, row + 2, far[2], gain, losses)
                gain = _charge(space, service, row + 3, far[3], gain, losses)
        least = splat(np.inf, TILE)
        for medoid in range(len(losses)):
            least = minimum(load(losses, (medoid, 0), TILE), least)
        store(prices, first, gain + least)


@inline
def _reach(space: Space, candidate: int, line: Doubles) -> None:
    if space.metric == PRECOMPUTED:
        for row in range(len(space.points)):
            line[row] = space.points[candidate, row]
    else:
        _measure_all(space, space.tiles, candidate, line)


@inline
def _offer(service: Service, row: int, medoid: int, far: float) -> None:
    if far < service.near[row]:
        service.next_nearest[row], service.next_near[row] = service.nearest[row], service.near[row]
        service.nearest[row], service.near[row] = medoid, far
    elif far < service.next_near[row]:
        service.next_nearest[row], service.next_near[row] = medoid, far


@inline
def _serve_anew(space: Space, service: Service, row: int, by_medoid: Doubles) -> None:
    k = len(service.medoids)
    if space.metric == PRECOMPUTED:
        for medoid in range(k):
            by_medoid[medoid] = space.points[service.medoids[medoid], row]
    else:
        _measure_all(space, service.tiles, row, by_medoid)
    service.near[row] = service.next_near[row] = np.inf
    for medoid in range(k):
        if by_medoid[medoid] < service.next_near[row]:
            _offer(service, row, medoid, by_medoid[medoid])


@inline
def _seat(space: Space, service: Service, medoid: int, row: int) -> None:
    service.medoids[medoid] = row
    _put_in_lane(space, row, service.tiles[medoid // TILE], medoid % TILE)


@kernel
def find_reach(space: Space, candidate: int, line: Doubles) -> None:
    """From one row to all."""
    _reach(space, candidate, line)


@kernel
def serve(space: Space, service: Service, by_medoid: Doubles) -> None:
    """Fill in all of the service from its medoids."""
    for medoid in range(len(service.medoids)):
        _seat(space, service, medoid, service.medoids[medoid])
    for row in range(len(space.points)):
        _serve_anew(space, service, row, by_medoid)


@inline
def _best_swap(space: Space, service: Service, line: Doubles, losses: Doubles) -> tuple[int, float]:
    """The medoid that should yield to the candidate at these distances, and the cost's relative change."""
    k = len(service.medoids)
    for medoid in range(k):
        losses[medoid] = 0
    for row in range(len(space.points)):
        near = service.near[row]
        far = line[row] if line[row] > near else near
        far = far if far < service.next_near[row] else service.next_near[row]
        losses[np.uint64(service.nearest[row])] += (far - near) * space.weights[row]
    leaver = 0
    for medoid in range(k):
        leaver = medoid if losses[medoid] < losses[leaver] else leaver
    before = after = splat(0.0, STEP)
    for row in range(0, len(line), STEP):
        weights, nears = load(space.weights, row, STEP), load(service.near, row, STEP)
        left = where(load(service.nearest, row, STEP) == leaver, load(service.next_near, row, STEP), nears)
        before = fused(nears, weights, before)
        after = fused(minimum(load(line, row, STEP), left), weights, after)
    return leaver, total(after) / total(before) - 1


@kernel
def try_swaps(
    space: Space,
    service: Service,
    candidates: Longs,
    allowances: Doubles,
    patience: int,
    line: Doubles,
    by_medoid: Doubles,
) -> int:
    """Let each candidate in if it raises the cost by less than its allowance, a share of that cost.

    Gives up after `patience` failures in a row. Returns the number of swaps.
    """
    swaps = failures = 0
    for i in range(len(candidates)):
        _reach(space, candidates[i], line)
        leaver, change = _best_swap(space, service, line, by_medoid)
        if not change < allowances[i] - ROUNDING:
            failures += 1
            if failures == patience:
                break
            continue
        swaps, failures = swaps + 1, 0
        _seat(space, service, leaver, candidates[i])
        for first in range(0, len(space.points), TILE):
            nearest, next_nearest = (
                load(service.nearest, first, TILE),
                load(service.next_nearest, first, TILE),
            )
            left = bits((nearest == leaver) | (next_nearest == leaver))
            touched = left | bits(load(line, first, TILE) < load(service.next_near, first, TILE))
            touched &= (1 << min(TILE, len(space.points) - first)) - 1
            while touched:
                lane = lowest_bit(touched)
                touched &= touched - 1
                if left >> lane & 1:
                    _serve_anew(space, service, first + lane, by_medoid)
                else:
                    _offer(service, first + lane, leaver, line[first + lane])
    return swaps
