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
from dkm.kernels.rows import RUN, Rows, fetch, measure, measure_run, square, walk, weight
from dkm.kernels.totals import Ledger, transfer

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


class Axis(NamedTuple):
    """Bin 0 takes all codes above `high`. The next ones lead down to `low`, and are 2^shift wide."""

    low: int
    high: int
    shift: int
    exact: bool  # the codes are those of the rows' squares, and not of their keys
    unit: float  # of weight


@kernel
def fill_bins(
    rows: Rows,
    sketch: Sketch,
    lowest: int,
    highest: int,
    axis: Axis,
    bins: Longs2,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """Each bin gets its weight, and how far its codes reach below the axis's high end and above its low end.

    Only the keys from lowest to highest can lie on the axis.
    """
    for first, last in claims(turn, len(sketch.keys), len(found)):
        keys = sketch.keys[first:last]
        count, beyond = _between(keys, sketch.labels[first:] if axis.exact else keys, lowest, highest, found)
        bins[0, 0] += 0 if len(rows.weights) else beyond * int(axis.unit)
        for line in range(len(keys) if len(rows.weights) else 0):
            bins[0, 0] += (keys[line] > highest) * int(weight(rows, first + line) * axis.unit)
        for i in range(count):
            code = signed(keys[unsigned(found[i])]) << 32
            if axis.exact:
                row, upcoming = walk(rows, first, found[:count], i)
                code = _code(rows, row, upcoming, sketch, point)
            tickets = int(weight(rows, first + found[i]) * axis.unit)
            if tickets and code >= axis.low:
                own = bins[unsigned(max(((axis.high - code) >> axis.shift) + 1, 0))]
                own[0] += tickets
                own[1], own[2] = max(own[1], axis.high - code), max(own[2], code - axis.low)


@kernel
def set_aside(
    rows: Rows,
    sketch: Sketch,
    lowest: int,
    highest: int,
    cutoff: int,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """Total the rows whose squares have codes above the cutoff. Keys from lowest to highest leave it open.

    Afterwards only those rows have higher keys.
    """
    for first, last in claims(turn, len(sketch.keys), len(found)):
        keys, labels = sketch.keys[first:last], sketch.labels[first:last]
        far = found[: _between(keys, labels, lowest, signed(OUTLIER), found)[0]]
        for i in range(len(far)):
            (row, upcoming), line = walk(rows, first, far, i), unsigned(far[i])
            if keys[line] <= highest and _code(rows, row, upcoming, sketch, point) > cutoff:
                keys[line] = OUTLIER
            if keys[line] > highest:
                mass, label = weight(rows, row), signed(labels[line])
                transfer(rows, row, upcoming, mass, signed(-1), label, ledger, totals, point, truth(False))


class Chase(NamedTuple):
    means: Doubles2
    travelled: Doubles  # by each mean, in all
    holders: Longs  # the row that is each centre, or -1; it is a member, so no farther one can win


class Leaders(NamedTuple):
    """For each cluster, the member nearest its mean so far, and what a row needs to beat it."""

    squares: Doubles
    numbers: Longs
    points: Doubles2
    limits: Ints2  # the least and the greatest key, and the greatest of a floor


@inline
def _gap(chase: Chase, sketch: Sketch, label: int) -> float:
    return np.sqrt(square(chase.means[label], sketch.centres, label))


@inline
def _lead(leaders: Leaders, label: int, distance: float, chase: Chase, sketch: Sketch) -> None:
    """A nearer row is as far from the centre as the mean is, within this distance and rounding."""
    gap = _gap(chase, sketch, label)
    width = distance + 1e-5 * (distance + gap) + sketch.blur + 1e-150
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
    for cluster in range(len(chase.holders)):
        if leaders.numbers[cluster] < 0 <= chase.holders[cluster]:
            _lead(leaders, cluster, _gap(chase, sketch, cluster), chase, sketch)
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
                fetch(rows, row, leaders.points[label])
                _lead(leaders, signed(label), np.sqrt(distance), chase, sketch)
