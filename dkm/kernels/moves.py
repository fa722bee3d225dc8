"""What the search needs to know to split and merge clusters."""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, inline, kernel
from dkm.kernels.lanes import claims, load, splat, total
from dkm.kernels.rows import RUN, STEP, Rows, fetch_before, square, weight
from dkm.kernels.totals import Ledger, transfer

TAIL_BITS = 40  # how much a far row's weight may exceed a near one's


@inline
def _along(point: Doubles, centres: Doubles2, centre: int, normals: Doubles2, normal: int) -> float:
    products = splat(0.0, STEP)
    for f in range(0, len(point), STEP):
        products += (load(point, f, STEP) - load(centres, (centre, f), STEP)) * load(
            normals, (normal, f), STEP
        )
    return total(products)


@kernel
def add_parts(
    rows: Rows,
    labels: Ints,
    centres: Doubles2,
    normals: Doubles2,
    levels: Doubles,
    radial: bool,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """Total two parts of each cluster j, in lines j and k + j: its rows with (x - c) . normal > level.

    If `radial`, the second part is instead the rows with |x - c|^2 > level, weighted by |x - c|^4.
    """
    for first, last in claims(turn, len(labels), RUN):
        for row in range(first, last):
            fetch_before(rows, row, point, row + rows.ahead)
            label = labels[row]
            for part in (np.int64(label), label + len(centres)):
                if radial and part != label:
                    height = square(point, centres, label)
                    emphasis = min((height / levels[part]) ** 2 * 2.0**-TAIL_BITS, 1.0)
                else:
                    height, emphasis = _along(point, centres, label, normals, part), 1.0
                if height > levels[part]:
                    transfer(point, weight(rows, row) * emphasis, -1, part, ledger, totals)


@kernel
def find_partners(centres: Doubles2, masses: Doubles, partners: Longs, costs: Doubles, turn: Longs) -> None:
    """For each cluster, the one whose union with it adds the least error (Ward 1963), and that error."""
    for first, last in claims(turn, len(centres), 16):
        for other in range(len(centres)):
            for one in range(first, last):
                pull = masses[one] * masses[other]
                cost = (
                    pull / (masses[one] + masses[other]) * square(centres[one], centres, other)
                    if pull
                    else 0.0
                )
                if cost < costs[one] and other != one:
                    partners[one], costs[one] = other, cost
