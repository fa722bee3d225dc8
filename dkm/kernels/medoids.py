"""Measuring all rows against a set of medoids, whose cost is a sum of distances rather than of squares."""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import on_stack, signed, splat
from dkm.kernels.rows import RUN, STEP, Rows, fetch_before, manhattan, measure_run, weight
from dkm.kernels.totals import credit, tally

EUCLIDEAN, COSINE, MANHATTAN = range(3)  # as in params.METRICS


@kernel
def label_by_manhattan(rows: Rows, centres: Doubles2, labels: Ints, point: Doubles, turn: Longs) -> None:
    """Of equally near centres the first. -1 marks a point that is not finite."""
    for first, last in claims(turn, len(labels), RUN):
        for row in range(first, last):
            fetch_before(rows, row, point, row + rows.ahead)
            least, label = np.inf, -1
            for centre in range(len(centres)):
                distance = manhattan(point, centres, centre)
                label = centre if distance < least else label
                least = distance if distance < least else least
            labels[row] = label


@kernel
def add_distances(
    rows: Rows,
    centres: Doubles2,
    labels: Ints,
    metric: int,
    distances: Doubles,
    ruler: Doubles2,
    tallies: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """Tally the weighted distances of the rows from their centres, and write each if `distances` has room."""
    spare = on_stack(np.float64, RUN)
    for first, last in claims(turn, len(labels), RUN):
        found = distances[first:last] if len(distances) else spare[: last - first]
        if metric == MANHATTAN:
            for row in range(first, last):
                fetch_before(rows, row, point, row + rows.ahead)
                found[row - first] = manhattan(point, centres, signed(labels[row]))
        else:
            measure_run(rows, first, centres, labels[first:last], found, point)
            for i in range(len(found)):
                found[i] = found[i] / 2 if metric == COSINE else np.sqrt(found[i])
        digits = splat(0, STEP)
        for i in range(len(found)):
            digits += tally(found[i] * weight(rows, first + i), ruler)
        credit(tallies, 0, 0, digits)
