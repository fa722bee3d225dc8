"""Labels from the float64 points, for so few rows or centres that rounding them would not pay.

Of two centres, one product tells on which side of the plane between them a row lies.
"""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, apart, inline, kernel
from dkm.kernels.changes import copy, follow_labels
from dkm.kernels.claims import claims
from dkm.kernels.lanes import load, on_stack, prefetch, splat, store, total
from dkm.kernels.rows import STEP, Rows, fetch, nearest_of, read
from dkm.kernels.totals import Ledger

_RUN = 256


@inline
def _bisect(centres: Doubles2, normal: Doubles) -> tuple[float, float]:
    """Write the normal of the plane between two centres. Returns its offset, and the sum of their norms."""
    offset = norms = splat(0.0, STEP)
    for f in range(0, len(normal), STEP):
        a, b = load(centres, (0, f), STEP), load(centres, (1, f), STEP)
        store(normal, f, b - a)
        offset, norms = offset + (b - a) * (b + a), norms + a * a + b * b
    return total(offset) / 2, total(norms)


@apart
def _project(rows: Rows, first: int, normal: Doubles, heights: Doubles) -> float:
    """Multiply each row from `first` on by the normal. Returns the sum of their norms."""
    norms = splat(0.0, STEP)
    for line in range(len(heights)):
        row, along, f = first + line, splat(0.0, STEP), 0
        while f < rows.features:
            prefetch(rows.raw, (row + rows.ahead, f * rows.item_size))
            values = read(rows.raw, (row, 0), rows.kind, f, rows.features)
            along, norms, f = along + values * load(normal, f, STEP), norms + values * values, f + STEP
        heights[line] = total(along)
    return total(norms)


@kernel
def label_directly(
    rows: Rows,
    centres: Doubles2,
    everyone: Ints,
    labels: Ints,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: Doubles2,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if any. Fresh rows have no label."""
    found, lines, point, normal = on_stack(np.int32, _RUN), on_stack(np.int32, _RUN), scratch[0], scratch[1]
    heights, by_plane = on_stack(np.float64, _RUN), len(centres) == 2 and rows.plain and not rows.unit_length
    offset, norms = _bisect(centres, normal) if by_plane else (0.0, 0.0)
    for first, last in claims(turn, len(labels), _RUN):
        own, blur = labels[first:last], np.inf
        if by_plane:
            # `reach` exceeds every square, so it overflows first. No sum rounds len(point) / 8 + 8 times.
            reach = 4 * (_project(rows, first, normal, heights[: len(own)]) + norms)
            blur = reach * (2.0**-53 * (len(point) + 64)) + 1e-300
        for line in range(len(own)):
            if by_plane and abs(heights[line] - offset) > blur:
                found[line] = heights[line] > offset
            else:
                fetch(rows, first + line, point)
                found[line] = nearest_of(everyone, centres, point)
        follow_labels(rows, first, own[:0] if fresh else own, found[: len(own)], lines, ledger, totals, point)
        copy(found, own)
