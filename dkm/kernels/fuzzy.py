"""Fuzzy memberships, and the exact totals that they weigh. A lane is a row.

With r a row's least squared distance over that from one centre, t = r^(1 / (m - 1)) and S the sum of its t,
its membership is t / S, and that to the power m is t r / S^m.
"""

import math
from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Longs, Longs2, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import (
    NATIVE,
    Vector,
    cast,
    floor,
    fused,
    load,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    total,
    where,
)
from dkm.kernels.rows import Rows, fetch_before, weight
from dkm.kernels.totals import PLACE, TALLY, Ledger, credit, tally

BATCH = 128  # rows at a time
LINE = BATCH + 8  # lines a power of two apart would compete for the same places in the cache
_WIDE = 4 * NATIVE  # eight registers of float64, whose sums do not wait for each other
_ONE, _ROOT_OF_HALF = (int(np.float64(value).view(np.int64)) for value in (1, math.sqrt(0.5)))
_LN_2 = 0.6931471805599453
_ATANH = tuple(2 / (_LN_2 * n) for n in range(21, 0, -2))
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))


class Batch(NamedTuple):
    point: Doubles
    values: Doubles2  # (feature, row), and a last line of ones
    ratios: Doubles2  # (centre, row): r
    terms: Doubles2  # (centre, row): t
    least: Doubles
    sums: Doubles  # S
    pulls: Doubles
    rests: Doubles


@inline
def _power(base: Vector, exponent: float) -> Vector:
    """For a base from 0 to 1, by series: the C library's pow differs between machines."""
    code = reinterpret(base, np.int64)
    octave = (code - _ROOT_OF_HALF) >> 52
    fraction = reinterpret(code - octave * (1 << 52), np.float64)
    z, series = (fraction - 1.0) / (fraction + 1.0), splat(0.0, _WIDE)
    for coefficient in _ATANH:
        series = fused(series, z * z, coefficient)
    log2 = maximum(fused(series, z, cast(octave, np.float64)) * exponent, -1000.0)
    whole, series = floor(log2 + 0.5), splat(0.0, _WIDE)
    for coefficient in _EXP:
        series = fused(series, (log2 - whole) * _LN_2, coefficient)
    result = series * reinterpret(cast(whole, np.int64) * (1 << 52) + _ONE, np.float64)
    return where((base > 0.0) & (log2 > -1000.0), result, 0.0)


@inline
def _share_out(rows: Rows, first: int, count: int, centres: Doubles2, fuzziness: float, batch: Batch) -> None:
    """Fill a batch up to its sums. A row that lies on centres belongs to those alone."""
    values, ratios = batch.values, batch.ratios
    for lane in range(count):
        fetch_before(rows, first + lane, batch.point, first + lane + rows.ahead)
        for f in range(rows.features):
            values[f, lane] = batch.point[f]
    for lane in range(0, count, _WIDE):
        least, sums = splat(np.inf, _WIDE), splat(0.0, _WIDE)
        for centre in range(len(centres)):
            squares = splat(0.0, _WIDE)
            for f in range(rows.features):
                difference = load(values, (f, lane), _WIDE) - centres[centre, f]
                squares = fused(difference, difference, squares)
            store(ratios, (centre, lane), squares)
            least = minimum(squares, least)
        for centre in range(len(centres)):
            squares = load(ratios, (centre, lane), _WIDE)
            ratio = where(squares == 0.0, 1.0, least / squares)
            term = ratio if fuzziness == 2 else _power(ratio, 1 / (fuzziness - 1))
            store(ratios, (centre, lane), ratio)
            store(batch.terms, (centre, lane), term)
            sums += term
        store(batch.least, lane, least)
        store(batch.sums, lane, sums)


@kernel
def find_memberships(
    rows: Rows, centres: Doubles2, fuzziness: float, memberships: Doubles2, batch: Batch, turn: Longs
) -> None:
    for first, last in claims(turn, len(memberships), BATCH):
        _share_out(rows, first, last - first, centres, fuzziness, batch)
        for lane in range(last - first):
            for centre in range(len(centres)):
                memberships[first + lane, centre] = batch.terms[centre, lane] / batch.sums[lane]


@inline
def _two_digits(
    a: Doubles, b: Doubles, high: float, low: float, rests: Doubles, keep: bool
) -> tuple[int, int]:
    """The sums of the digits that two rounders cut from the products a b. `rests` can keep what is left."""
    highs = lows = splat(0, NATIVE)
    high_rounder, low_rounder = splat(high, NATIVE), splat(low, NATIVE)
    for lane in range(0, BATCH, NATIVE):
        x, y = load(a, lane, NATIVE), load(b, lane, NATIVE)
        upper = fused(x, y, high_rounder)
        rest = fused(x, y, high_rounder - upper)
        lower = rest + low_rounder
        highs += reinterpret(upper, np.int64)
        lows += reinterpret(lower, np.int64)
        if keep:
            store(rests, lane, rest - (lower - low_rounder))
    highs -= reinterpret(high_rounder, np.int64) * (BATCH // NATIVE)
    lows -= reinterpret(low_rounder, np.int64) * (BATCH // NATIVE)
    return total(highs), total(lows)


@kernel
def add_pulls(
    rows: Rows,
    centres: Doubles2,
    fuzziness: float,
    ledger: Ledger,
    ruler: Doubles2,
    totals: Longs2,
    batch: Batch,
    turn: Longs,
) -> None:
    """Add each point to every cluster with its weight times membership^m. Limbs come in pairs.

    The line after the clusters tallies the objective, the sum of those pulls times the squared distances.
    """
    (limbs, width), k, features = ledger.rounders.shape, len(centres), rows.features
    ones, pulls, rests = batch.values[features], batch.pulls, batch.rests
    for first, last in claims(turn, len(rows.raw), BATCH):
        count = last - first
        _share_out(rows, first, count, centres, fuzziness, batch)
        for lane in range(BATCH):
            rests[lane] = weight(rows, first + lane) if lane < count else 0.0
        for lane in range(0, BATCH, _WIDE):
            sums, weights = load(batch.sums, lane, _WIDE), load(rests, lane, _WIDE)
            factor = weights * (1.0 / (sums * sums) if fuzziness == 2 else _power(1.0 / sums, fuzziness))
            store(batch.least, lane, load(batch.least, lane, _WIDE) * sums * factor)
            store(batch.sums, lane, where(weights > 0.0, factor, 0.0))
        objective = splat(0, TALLY)
        for lane in range(count):
            objective += tally(batch.least[lane], ruler)
        credit(totals, k, 0, objective)
        for centre in range(k if limbs else 0):
            for lane in range(0, BATCH, _WIDE):
                pull = load(batch.terms, (centre, lane), _WIDE) * load(batch.ratios, (centre, lane), _WIDE)
                store(pulls, lane, pull * load(batch.sums, lane, _WIDE))
            for f in range(features + 1):
                for limb in range(0, limbs, 2):
                    if f < features:
                        high, low = ledger.rounders[limb, f], ledger.rounders[limb + 1, f]
                        column, stride = limb * width + f, width
                    else:  # the mass, whose digits are those of a tally
                        high = ledger.ruler[PLACE, limb] * (1.5 * 2.0**52)
                        low = ledger.ruler[PLACE, limb + 1] * (1.5 * 2.0**52)
                        column, stride = limbs * width + limb, 1
                    if limbs == 2:
                        highs, lows = _two_digits(batch.values[f], pulls, high, low, rests, False)
                    else:
                        a, b = (ones, rests) if limb else (batch.values[f], pulls)
                        highs, lows = _two_digits(a, b, high, low, rests, True)
                    totals[centre, column] += highs
                    totals[centre, column + stride] += lows
