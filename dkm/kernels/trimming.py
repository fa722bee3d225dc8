"""Setting the farthest rows aside, and finding the most central of the rest."""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, ReadDoubles, inline, kernel
from dkm.kernels.lanes import bits, claims, load, lowest_bit, signed, truth, unsigned
from dkm.kernels.rows import RUN, Rows, fetch_listed, measure_run, square, walk, weight
from dkm.kernels.totals import Ledger, transfer

BINS = 2048
_SCAN = 32


@inline
def _between(values: np.ndarray, first: int, last: int, low: float, high: float, found: Ints) -> int:
    """List the rows from first to last whose values lie from low to high, and return their number."""
    count, whole = 0, last - (last - first) % _SCAN
    for start in range(first, whole, _SCAN):
        lanes = load(values, start, _SCAN)
        inside = bits((lanes >= low) & (lanes <= high))
        while inside:
            found[count] = start - first + lowest_bit(inside)
            count, inside = count + 1, inside & (inside - 1)
    for row in range(whole, last):
        if low <= values[row] <= high:
            found[count] = row - first
            count += 1
    return count


@kernel
def find_own_squares(
    rows: Rows, centres: Doubles2, labels: Ints, squares: Doubles, point: Doubles, turn: Longs
) -> None:
    for first, last in claims(turn, len(labels), RUN):
        measure_run(rows, first, centres, labels[first:last], squares[first:last], point)


@kernel
def fill_bins(
    codes: Longs,
    weights: ReadDoubles,
    unit: float,
    low: int,
    high: int,
    shift: int,
    bins: Longs2,
    found: Ints,
    turn: Longs,
) -> None:
    """For codes from low to high, in bins 2^shift wide: the weight in units, the least, the greatest.

    The last bin takes all that lie beyond.
    """
    for first, last in claims(turn, len(codes), len(found)):
        for i in range(_between(codes, first, last, low, high, found)):
            row = first + found[i]
            code, tickets = codes[row], int((weights[row] if len(weights) else 1.0) * unit)
            if tickets:
                place = min((code - low) >> shift, BINS - 1)
                bins[place, 0] += tickets
                bins[place, 1], bins[place, 2] = min(bins[place, 1], code), max(bins[place, 2], code)


@kernel
def add_far_points(
    rows: Rows,
    labels: Ints,
    squares: Doubles,
    nearest_outlier: float,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    for first, last in claims(turn, len(labels), len(found)):
        far = found[: _between(squares, first, last, nearest_outlier, np.inf, found)]
        for i in range(len(far)):
            row, upcoming = walk(rows, first, far, i)
            mass, label = weight(rows, row), signed(labels[row])
            transfer(rows, row, upcoming, mass, signed(-1), label, ledger, totals, point, truth(False))


class Chase(NamedTuple):
    """Which rows may be the nearest to their cluster's mean."""

    means: Doubles2
    reaches: Doubles  # squared, from the centre
    travelled: Doubles  # by each mean, in all
    limits: Doubles  # of a row's `floor`


@kernel
def find_central_rows(
    rows: Rows,
    first_number: int,
    labels: Ints,
    squares: Doubles,
    owners: Ints,
    floors: Doubles,
    chase: Chase,
    least: Doubles,
    numbers: Longs,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """For each cluster, the first member nearest its mean, of those with weight and a square in its reach.

    A row's floor is its last measured distance from the mean of its owner, plus what that had travelled.
    """
    widest = 0.0
    for reach in chase.reaches:
        widest = max(widest, reach)
    for first, last in claims(turn, len(labels), len(found)):
        count = 0
        for i in range(_between(squares, first, last, 0.0, widest, found)):
            row, found[unsigned(count)] = unsigned(first + found[i]), found[i]
            label = unsigned(labels[row])
            is_open = (owners[row] != labels[row]) | (floors[row] <= chase.limits[label])
            count += (squares[row] <= chase.reaches[label]) & is_open
        for i in range(count):
            row = fetch_listed(rows, first, found[:count], i, point)
            owners[row] = label = labels[row]
            distance = square(point, chase.means, signed(label))
            floors[row] = np.sqrt(distance) + chase.travelled[label]
            if distance < least[label] and weight(rows, row) > 0:
                least[label], numbers[label] = distance, first_number + row
