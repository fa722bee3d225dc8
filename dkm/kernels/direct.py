"""Labels from the float64 points, for so few rows or centres that rounding them would not pay.

Of two or three centres, a row's heights above the planes between the first and each other tell the nearest.
"""

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, apart, inline, kernel
from dkm.kernels.changes import copy, follow_labels
from dkm.kernels.claims import claims
from dkm.kernels.lanes import (
    cast,
    load,
    maximum,
    minimum,
    on_stack,
    prefetch,
    signed,
    splat,
    store,
    total,
    truth,
    unsigned,
    where,
)
from dkm.kernels.rows import STEP, Rows, fetch, nearest_of, read, selected
from dkm.kernels.totals import Ledger

_RUN = 256
_HEIGHTS = 2 * _RUN


@inline
def _bisect(centres: Doubles2, other: int, plane: Doubles) -> None:
    """The plane between centre 0 and another: its normal, its offset, and the sum of the two's norms."""
    width, offset, norms = centres.shape[1], splat(0.0, STEP), splat(0.0, STEP)
    for f in range(0, width, STEP):
        a, b = load(centres, (0, f), STEP), load(centres, (other, f), STEP)
        store(plane, f, b - a)
        offset, norms = offset + (b - a) * (b + a), norms + a * a + b * b
    plane[width], plane[width + 1] = total(offset) / 2, total(norms)


@inline
def _project(rows: Rows, first: int, count: int, planes: Doubles2, both: bool, heights: Doubles) -> float:
    """Multiply rows by the normal of one plane, or of `both`. Returns the sum of the rows' norms."""
    norms = splat(0.0, STEP)
    for line in range(unsigned(count)):
        row, f = first + signed(line), 0
        one = other = splat(0.0, STEP)
        while f < rows.features:
            prefetch(rows.raw, (row + rows.ahead, f * rows.item_size))
            values = read(rows.raw, (row, 0), rows.kind, f, rows.features)
            one += values * load(planes, (0, f), STEP)
            other += values * load(planes, (1, f), STEP)
            norms, f = norms + values * values, f + STEP
        heights[line], heights[line + unsigned(_RUN)] = total(one), total(other) if both else -np.inf
    return total(norms)


@apart
def _label_by_planes(rows: Rows, first: int, planes: Doubles2, both: bool, found: Ints) -> None:
    """-1 where rounding could decide, here or in `square`."""
    heights, width = on_stack(np.float64, _HEIGHTS), len(rows.anchor)
    if both:  # so that each case gets a loop of its own
        norms = _project(rows, first, len(found), planes, truth(True), heights)
    else:
        norms = _project(rows, first, len(found), planes, truth(False), heights)
    # `reach` exceeds every square, so it overflows first. No sum rounds width / 8 + 8 times.
    reach = 4 * (norms + planes[0, width + 1] + planes[1, width + 1])
    blur = reach * (2.0**-52 * (width + 64)) + 1e-300
    for line in range(0, len(found), STEP):
        one = load(heights, line, STEP) - planes[0, width]
        other = load(heights, _RUN + line, STEP) - planes[1, width]
        higher = maximum(one, other)
        lead = maximum(higher, 0) - maximum(minimum(one, other), minimum(higher, 0))
        label = where(higher > 0, where(other > one, 2, splat(1, STEP)), 0)
        store(found, line, cast(where(lead > blur, label, -1), np.int32))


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
    found, lines = on_stack(np.int32, _RUN), on_stack(np.int32, _RUN)
    point, planes = scratch[0, : centres.shape[1]], scratch[1:]
    by_planes = 2 <= len(centres) <= 3 and rows.plain and not (rows.unit_length or len(rows.selection))
    for other in range(1, len(centres) if by_planes else 0):
        _bisect(centres, other, planes[other - 1])
    for first, last in claims(turn, len(labels), _RUN):
        own = labels[first:last]
        if by_planes:
            _label_by_planes(rows, first, planes, len(centres) == 3, found[: len(own)])
        for line in range(unsigned(len(own))):
            if not by_planes or found[line] < 0:
                fetch(rows, selected(rows, first + signed(line)), point)
                found[line] = nearest_of(everyone, centres, point)
        follow_labels(rows, first, own[:0] if fresh else own, found[: len(own)], lines, ledger, totals, point)
        copy(found, own)
