"""What the search needs to know to split and merge clusters."""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import load, on_stack, signed, splat, total, truth
from dkm.kernels.rows import RUN, STEP, Rows, fetch_before, selected, square, weight
from dkm.kernels.totals import Ledger, transfer

PLANE, FAR_OUT, FAR_ALONG = range(3)  # kinds of part
TAIL_BITS = 56  # how much a far row's weight may exceed a near one's
_PAIRS = 2 * RUN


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
    second: int,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """Total two parts of each cluster j, in lines j and k + j: its rows with (x - c) . normal > level.

    A `second` part that is no PLANE is weighted by its height to the fourth. FAR_OUT's height is |x - c|.
    """
    k = len(centres)
    run = min(RUN, max(16, 2**14 // len(point)))  # a run stays in the cache for its second walk
    heights, chosen = on_stack(np.float64, _PAIRS), on_stack(np.int64, _PAIRS)
    for first, last in claims(turn, len(labels), run):
        # Deciding apart from adding spares a mispredicted branch at the end of each long chain of steps.
        own, count = labels[first:last], 0
        for i in range(len(own)):
            fetch_before(rows, selected(rows, first + i), point, selected(rows, first + i + rows.ahead))
            label = signed(own[i])
            heights[2 * i] = _along(point, centres, label, normals, label)
            if second == FAR_OUT:
                heights[2 * i + 1] = np.sqrt(square(point, centres, label))
            else:
                heights[2 * i + 1] = _along(point, centres, label, normals, k + label)
        for j in range(2 * len(own)):
            chosen[count] = j
            count += heights[j] > levels[own[j >> 1] + k * (j & 1)]
        for j in chosen[:count]:
            row, part = selected(rows, first + (j >> 1)), own[j >> 1] + k * (j & 1)
            emphasis = (
                min(((heights[j] / levels[part]) ** 2) ** 2 * 2.0**-TAIL_BITS, 1.0)
                if second != PLANE and j & 1
                else 1.0
            )
            mass = weight(rows, row) * emphasis
            transfer(rows, row, row, mass, signed(-1), part, ledger, totals, point, truth(False))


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
