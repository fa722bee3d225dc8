"""Exact totals. Values are cut into integer digits, whose sums do not depend on the order of the rows.

A cluster's totals are one line of int64: each limb of every feature, then a tally of the weights.
A tally is the sum of numbers that are not negative, as seven digits, followed by their count.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, ReadDoubles, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import (
    Vector,
    cast,
    floor,
    fused,
    load,
    on_stack,
    reinterpret,
    signed,
    splat,
    store,
    total,
    unsigned,
)
from dkm.kernels.rows import (
    RUN,
    STEP,
    Rows,
    fetch_before,
    fetch_step,
    measure_run,
    selected,
    shrinkage,
    square,
    weight,
)

TALLY = 8
TOGETHER = 16  # rows
SHRINK, DIGIT, CARRY, BASE, BIAS, PLACE = range(6)  # the lines of a tally's ruler
_BITS_OF_2_TO_52 = 0x433 << 52


class Ledger(NamedTuple):
    """How points and weights are cut into digits."""

    rounders: Doubles2  # (limb, feature): 1.5 * 2^52 units of the limb; adding it rounds a value to that unit
    ruler: Doubles2  # of the tally of weights
    one: Longs  # the tally of the weight 1


@inline
def tally(value: float, ruler: Doubles2) -> Vector:
    share = load(ruler, (SHRINK, 0), TALLY) * value
    above = floor(share * load(ruler, (CARRY, 0), TALLY)) * load(ruler, (BASE, 0), TALLY)
    digits = floor(share * load(ruler, (DIGIT, 0), TALLY)) - above
    return reinterpret(digits + load(ruler, (BIAS, 0), TALLY), np.int64) - _BITS_OF_2_TO_52


@inline
def credit(totals: Longs2, cluster: int, column: int, digits: Vector) -> None:
    store(totals, (cluster, column), load(totals, (cluster, column), STEP) + digits)


@inline
def _book(totals: Longs2, source: int, target: int, column: int, digits: Vector) -> None:
    credit(totals, target, column, digits)
    if source >= 0:
        credit(totals, source, column, 0 - digits)


@inline
def _split(rest: Vector, limb: int, f: int, ledger: Ledger) -> tuple[Vector, Vector]:
    """One limb's digits plus the bits of its rounder, and what is left."""
    rounder = load(ledger.rounders, (limb, f), STEP)
    rounded = rest + rounder
    return reinterpret(rounded, np.int64), rest - (rounded - rounder)


@inline
def _digits(sums: Vector, count: int, limb: int, f: int, ledger: Ledger) -> Vector:
    """From the sum, which may have wrapped around, of what `_split` gave for `count` rows."""
    return sums - reinterpret(load(ledger.rounders, (limb, f), STEP), np.int64) * count


@inline
def _cut(rest: Vector, limb: int, f: int, source: int, target: int, ledger: Ledger, totals: Longs2) -> Vector:
    """Book one limb's digits, and return what is left."""
    own, rest = _split(rest, limb, f, ledger)
    _book(
        totals, source, target, limb * ledger.rounders.shape[1] + f, _digits(own, signed(1), limb, f, ledger)
    )
    return rest


@inline
def transfer(
    rows: Rows,
    row: int,
    upcoming: int,
    mass: float,
    source: int,
    target: int,
    ledger: Ledger,
    totals: Longs2,
    scratch: Doubles,
    squared: bool,
) -> None:
    """Add a row's point to the totals of `target`, and take it from those of `source` unless that is -1."""
    shrink, limbs, f = shrinkage(rows, row, scratch), len(ledger.rounders), 0
    while f < rows.features:
        values = fetch_step(rows, row, f, upcoming) * shrink
        rest = (values * values if squared else values) * mass
        rest = _cut(rest, signed(0), f, source, target, ledger, totals)
        rest = _cut(rest, signed(1), f, source, target, ledger, totals)
        if limbs > 2:  # there are never fewer, and seldom more
            store(scratch, f, rest)
        f += STEP
    if limbs > 2:  # or each row would pay for setting up these loops
        for limb in range(2, limbs):
            for f in range(0, rows.features, STEP):
                store(scratch, f, _cut(load(scratch, f, STEP), limb, f, source, target, ledger, totals))
    digits = load(ledger.one, 0, TALLY) if mass == 1 else tally(mass, ledger.ruler)
    _book(totals, source, target, ledger.rounders.size, digits)


@inline
def is_usual(rows: Rows, ledger: Ledger) -> bool:
    """Whether the two leaner forms of `transfer` apply."""
    return len(ledger.rounders) == 2 and not (len(rows.weights) or rows.unit_length)


@inline
def _two_limbs(values: Vector, f: int, ledger: Ledger) -> tuple[Vector, Vector]:
    high, rest = _split(values, signed(0), f, ledger)
    return high, _split(rest, signed(1), f, ledger)[0]


@inline
def _two_digits(highs: Vector, lows: Vector, count: int, f: int, ledger: Ledger) -> tuple[Vector, Vector]:
    return _digits(highs, count, signed(0), f, ledger), _digits(lows, count, signed(1), f, ledger)


@inline
def transfer_short(
    rows: Rows, row: int, upcoming: int, source: int, target: int, ledger: Ledger, totals: Longs2
) -> None:
    """For up to STEP features."""
    high, low = _two_limbs(fetch_step(rows, row, signed(0), upcoming), signed(0), ledger)
    high, low = _two_digits(high, low, signed(1), signed(0), ledger)
    _book(totals, source, target, signed(0), high)
    _book(totals, source, target, signed(STEP), low)
    _book(totals, source, target, signed(2 * STEP), load(ledger.one, 0, TALLY))


@inline
def transfer_together(
    rows: Rows,
    first: int,
    lines: Ints,
    count: int,
    ahead: int,
    source: int,
    target: int,
    ledger: Ledger,
    totals: Longs2,
) -> None:
    """For the first `count` listed rows, which are summed in registers. Asks memory for those `ahead`."""
    width = ledger.rounders.shape[1]
    own, upcoming = on_stack(np.int64, TOGETHER), on_stack(np.int64, TOGETHER)
    for i in range(unsigned(count)):
        own[i] = selected(rows, first + lines[i])
        upcoming[i] = selected(rows, first + lines[min(i + unsigned(ahead), unsigned(len(lines) - 1))])
    for f in range(0, width, STEP):
        highs = lows = splat(0, STEP)
        for i in range(unsigned(count)):
            high, low = _two_limbs(fetch_step(rows, own[i], f, upcoming[i]), f, ledger)
            highs, lows = highs + high, lows + low
        highs, lows = _two_digits(highs, lows, count, f, ledger)
        _book(totals, source, target, f, highs)
        _book(totals, source, target, width + f, lows)
    _book(totals, source, target, 2 * width, load(ledger.one, 0, TALLY) * count)


@kernel
def add_points(
    rows: Rows, labels: Ints, squared: bool, ledger: Ledger, totals: Longs2, point: Doubles, turn: Longs
) -> None:
    """Add each point, or the squares of its features, to its cluster. Without labels that is cluster 0."""
    for first, last in claims(turn, len(rows.raw), RUN):
        for row in range(first, last):
            mass, label = weight(rows, row), labels[row] if len(labels) else 0
            transfer(rows, row, row + rows.ahead, mass, signed(-1), label, ledger, totals, point, squared)


@kernel
def add_errors(
    rows: Rows,
    centres: Doubles2,
    labels: Ints,
    squares: Doubles,
    ruler: Doubles2,
    tallies: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """Tally the weighted squared distances by cluster, and write each, unweighted, if `squares` has room."""
    spare = on_stack(np.float64, RUN)
    for first, last in claims(turn, len(rows.raw), RUN):
        own, found = labels[first:last], squares[first:last] if len(squares) else spare[: last - first]
        # Two short loops overlap many more rows than one long chain of dependent steps would.
        measure_run(rows, first, centres, own, found, point)
        for i in range(len(found)):
            credit(tallies, own[i] if len(labels) else 0, 0, tally(found[i] * weight(rows, first + i), ruler))


@kernel
def add_errors_with(
    rows: Rows,
    candidates: Doubles2,
    squares: Doubles,
    keep: bool,
    ruler: Doubles2,
    tallies: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """Tally the error if each candidate joined the centres that lie `squares` away. `keep` lets it join."""
    for first, last in claims(turn, len(rows.raw), RUN):
        for row in range(first, last):
            fetch_before(rows, row, point, row + rows.ahead)
            for candidate in range(len(candidates)):
                distance = min(square(point, candidates, candidate), squares[row])
                credit(tallies, candidate, 0, tally(distance * weight(rows, row), ruler))
                if keep:
                    squares[row] = distance


@kernel
def add_values(values: ReadDoubles, labels: Ints, ruler: Doubles2, tallies: Longs2) -> None:
    for row in range(len(values)):
        credit(tallies, labels[row] if len(labels) else 0, 0, tally(values[row], ruler))


@inline
def _add_with_remainder(high: Vector, low: Vector, term: Vector) -> tuple[Vector, Vector]:
    """Knuth's two-sum: what rounding takes from `high` goes to `low`."""
    new = high + term
    taken = new - high
    return new, low + ((high - (new - taken)) + (term - taken))


@kernel
def divide(
    totals: Longs2, ledger: Ledger, otherwise: Doubles2, means: Doubles2, masses: Doubles, turn: Longs
) -> None:
    """Turn totals into means, in twice the precision, so that the mean of equal values is that value.

    A cluster without mass gets its line of `otherwise`.
    """
    limbs, width = ledger.rounders.shape
    for cluster, _ in claims(turn, len(totals), 1):
        digits = cast(load(totals, (cluster, limbs * width), TALLY), np.float64)
        masses[cluster] = mass = total(digits * load(ledger.ruler, (PLACE, 0), TALLY))
        for f in range(0, width, STEP):
            high = low = splat(0.0, STEP)
            for limb in range(limbs):
                unit = load(ledger.rounders, (limb, f), STEP) * (1 / 2.0**52) / 1.5
                whole = load(totals, (cluster, limb * width + f), STEP)
                rounded = cast(whole, np.float64)
                high, low = _add_with_remainder(high, low, rounded * unit)
                low += cast(whole - cast(rounded, np.int64), np.float64) * unit
            mean = high / mass
            mean += (fused(mean, -mass, high) + low) / mass
            store(means, (cluster, f), mean if mass > 0 else load(otherwise, (cluster, f), STEP))
