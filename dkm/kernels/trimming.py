"""Setting the farthest rows aside, and finding the most central of the rest."""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, ReadDoubles, inline, kernel
from dkm.kernels.lanes import bits, claims, load, lowest_bit
from dkm.kernels.rows import RUN, Rows, fetch_before, square, weight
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
        for row in range(first, last):
            fetch_before(rows, row, point, row + rows.ahead)
            squares[row] = square(point, centres, labels[row])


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
    """For codes from low to high, in bins 2^shift wide: the weight in units, the least, the greatest."""
    for first, last in claims(turn, len(codes), len(found)):
        for i in range(_between(codes, first, last, low, high, found)):
            row = first + found[i]
            code, tickets = codes[row], int((weights[row] if len(weights) else 1.0) * unit)
            if tickets:
                place = (code - low) >> shift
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
        count = _between(squares, first, last, nearest_outlier, np.inf, found)
        for i in range(count):
            row = first + found[i]
            fetch_before(rows, row, point, first + found[min(i + rows.ahead, count - 1)])
            transfer(point, weight(rows, row), -1, labels[row], ledger, totals)


@kernel
def find_central_rows(
    rows: Rows,
    first_number: int,
    labels: Ints,
    squares: Doubles,
    reaches: Doubles,
    means: Doubles2,
    least: Doubles,
    numbers: Longs,
    point: Doubles,
    found: Ints,
    turn: Longs,
) -> None:
    """For each cluster, the first member nearest its mean, of those with weight and a square in its reach."""
    widest = 0.0
    for reach in reaches:
        widest = max(widest, reach)
    for first, last in claims(turn, len(labels), len(found)):
        count = 0
        for i in range(_between(squares, first, last, 0.0, widest, found)):
            row, found[count] = first + found[i], found[i]
            count += squares[row] <= reaches[labels[row]]
        for i in range(count):
            row = first + found[i]
            label = labels[row]
            fetch_before(rows, row, point, first + found[min(i + rows.ahead, count - 1)])
            distance = square(point, means, label)
            if distance < least[label] and weight(rows, row) > 0:
                least[label], numbers[label] = distance, first_number + row
