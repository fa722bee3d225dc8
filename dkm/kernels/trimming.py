"""Setting the farthest rows aside, and finding the most central of the rest.

Each row has a key for the square to its centre, which may be rough. Only rows left in doubt are read.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Ints2, Longs, Longs2, apart, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.keys import code_of, key_of
from dkm.kernels.lanes import (
    bits,
    load,
    lowest_bit,
    on_stack,
    prefetch,
    signed,
    splat,
    total,
    truth,
    unsigned,
    where,
)
from dkm.kernels.rows import RUN, Rows, measure, measure_run, walk, weight
from dkm.kernels.totals import Ledger, transfer

BINS = 2048
OUTLIER = 2**31 - 1  # a key above all others
_SCAN, _AHEAD = 64, 1024  # keys


class Sketch(NamedTuple):
    keys: Ints
    labels: Ints
    centres: Doubles2
    blur: float  # how far the root of a key's value may lie from the row's distance, but for the millionth


@apart
def _between(keys: Ints, labels: Ints, low: int, high: int, found: Ints) -> tuple[int, int]:
    """List the keys from low to high, and ask memory for their labels. Counts them, and those above."""
    count, whole, above = unsigned(0), len(keys) - len(keys) % _SCAN, splat(np.int32(0), _SCAN)
    for start in range(0, whole, _SCAN):
        for lane in range(0, _SCAN, 16):
            prefetch(keys, start + lane + _AHEAD)
        lanes = load(keys, start, _SCAN)
        inside, above = bits((lanes >= low) & (lanes <= high)), where(lanes > high, above + 1, above)
        while inside:
            found[count] = line = start + lowest_bit(inside)
            prefetch(labels, unsigned(line))
            count, inside = count + unsigned(1), inside & (inside - 1)
    beyond = signed(total(above))
    for line in range(whole, len(keys)):
        found[count] = line
        count, beyond = count + unsigned(low <= keys[line] <= high), beyond + (keys[line] > high)
    return signed(count), beyond


@inline
def _code(rows: Rows, row: int, upcoming: int, sketch: Sketch, scratch: Doubles) -> int:
    return code_of(
        measure(rows, row, upcoming, sketch.centres, signed(sketch.labels[unsigned(row)]), scratch)
    )


@kernel
def find_keys(rows: Rows, sketch: Sketch, point: Doubles, turn: Longs) -> None:
    squares = on_stack(np.float64, RUN)
    for first, last in claims(turn, len(sketch.keys), RUN):
        keys = sketch.keys[first:last]
        measure_run(rows, first, sketch.centres, sketch.labels[first:last], squares[: len(keys)], point)
        for line in range(len(keys)):
            keys[line] = key_of(squares[line])


@kernel
def fill_bins(
    rows: Rows,
    sketch: Sketch,
    doubt: Longs,
    exact: bool,
    unit: float,
    low: int,
    high: int,
    shift: int,
    bins: Longs2,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """For codes from low to high, in bins 2^shift wide: the weight in units, the least, the greatest.

    One more bin takes those above. The codes are the keys', or if `exact` those of the rows' squares. Only
    keys from doubt[0] to doubt[1] can belong to that range.
    """
    for first, last in claims(turn, len(sketch.keys), len(found)):
        keys = sketch.keys[first:last]
        count, beyond = _between(keys, sketch.labels[first:] if exact else keys, doubt[0], doubt[1], found)
        bins[BINS, 0] += 0 if len(rows.weights) else beyond * int(unit)
        for line in range(len(keys) if len(rows.weights) else 0):
            bins[BINS, 0] += (keys[line] > doubt[1]) * int(weight(rows, first + line) * unit)
        for i in range(count):
            code = signed(keys[unsigned(found[i])]) << 32
            if exact:
                row, upcoming = walk(rows, first, found[:count], i)
                code = _code(rows, row, upcoming, sketch, point)
            tickets = int(weight(rows, first + found[i]) * unit)
            if tickets and code >= low:
                place = unsigned(BINS if code > high else (code - low) >> shift)
                bins[place, 0] += tickets
                bins[place, 1], bins[place, 2] = min(bins[place, 1], code), max(bins[place, 2], code)


@kernel
def set_aside(
    rows: Rows,
    sketch: Sketch,
    doubt: Longs,
    cutoff: int,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """Total the rows whose squares have codes above the cutoff, and leave only their keys above the doubt."""
    for first, last in claims(turn, len(sketch.keys), len(found)):
        keys, labels = sketch.keys[first:last], sketch.labels[first:last]
        far = found[: _between(keys, labels, doubt[0], signed(OUTLIER), found)[0]]
        for i in range(len(far)):
            (row, upcoming), line = walk(rows, first, far, i), unsigned(far[i])
            if keys[line] <= doubt[1] and _code(rows, row, upcoming, sketch, point) > cutoff:
                keys[line] = OUTLIER
            if keys[line] > doubt[1]:
                mass, label = weight(rows, row), signed(labels[line])
                transfer(rows, row, upcoming, mass, signed(-1), label, ledger, totals, point, truth(False))


class Chase(NamedTuple):
    means: Doubles2
    gaps: Doubles  # from each mean to its centre
    travelled: Doubles  # by each mean, in all


class Leaders(NamedTuple):
    """For each cluster, the member nearest its mean so far, and what a row needs to beat it."""

    squares: Doubles
    numbers: Longs
    limits: Ints2  # the least and the greatest key, and the greatest of a floor


@inline
def _lead(leaders: Leaders, label: int, distance: float, chase: Chase, blur: float) -> None:
    """A nearer row is as far from the centre as the mean is, within this distance and rounding."""
    gap, width = chase.gaps[label], distance + 1e-5 * (distance + chase.gaps[label]) + blur + 1e-150
    leaders.limits[label, 0] = key_of(max(gap - width, 0) ** 2)
    leaders.limits[label, 1] = min(key_of((gap + width) ** 2), leaders.limits[label, 1])
    leaders.limits[label, 2] = key_of((chase.travelled[label] + distance) * (1 + 1e-9) + 1e-150)


@apart
def _contenders(keys: Ints, labels: Ints, past: Ints2, limits: Ints2, found: Ints) -> int:
    low, high, count = signed(OUTLIER), 0, unsigned(0)
    for own in limits:
        low, high = min(low, own[0]), max(high, own[1])
    for listed in found[: _between(keys, labels, low, high, found)[0]]:
        line, found[count] = unsigned(listed), listed
        own = limits[unsigned(labels[line])]
        in_ring = (own[0] <= keys[line]) & (keys[line] <= own[1])
        before = past[line * unsigned(in_ring)]  # no branch to mispredict, and no needless wait for memory
        count += unsigned(in_ring & ((before[0] != labels[line]) | (before[1] <= own[2])))
    return signed(count)


@kernel
def find_central_rows(
    rows: Rows,
    first_number: int,
    sketch: Sketch,
    past: Ints2,
    chase: Chase,
    leaders: Leaders,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """For each cluster, the first member nearest its mean, of those that have weight and are no outliers.

    A row's `past` is its label when it was last measured, and the key of its floor: its distance from the
    mean then, plus what that had travelled.
    """
    labels = sketch.labels
    for first, last in claims(turn, len(labels), len(found)):
        count = _contenders(sketch.keys[first:last], labels[first:], past[first:], leaders.limits, found)
        for i in range(count):
            row, upcoming = walk(rows, first, found[:count], i)
            own, label = past[unsigned(row)], unsigned(labels[unsigned(row)])
            distance = measure(rows, row, upcoming, chase.means, signed(label), point)
            own[0], own[1] = label, key_of(np.sqrt(distance) + chase.travelled[label])
            entry = distance, first_number + row
            if entry < (leaders.squares[label], leaders.numbers[label]) and weight(rows, row) > 0:
                leaders.squares[label], leaders.numbers[label] = entry
                _lead(leaders, signed(label), np.sqrt(distance), chase, sketch.blur)
