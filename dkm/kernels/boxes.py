"""The screen for many centres of very few features: a k-d tree of the centres, whose leaves are boxes.

A run of rows is sorted by the tree, so that neighbours are measured together, and only against the boxes near
them. All is float64. Rounding keeps order, so the square to a box is never above that to a centre in it.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, Longs2, apart, inline, kernel
from dkm.kernels.changes import copy, follow_labels
from dkm.kernels.claims import claims
from dkm.kernels.lanes import (
    Vector,
    bits,
    highest,
    load,
    lowest_bit,
    maximum,
    minimum,
    signed,
    splat,
    store,
    unsigned,
    where,
)
from dkm.kernels.rows import STEP, Rows, fetch_before, selected
from dkm.kernels.totals import Ledger

SHORT = 4  # features at most
LANES = 2 * STEP  # rows or boxes at a time
BATCH = 8 * LANES  # rows that share a list of near boxes
LEAST, LABEL = SHORT, SHORT + 1  # the lines of a batch after its features
_DESCENT = 256  # rows that go down the tree together


class Tree(NamedTuple):
    """Node 1 is the root, and node n has the children 2n and 2n + 1. All boxes hold as many centres."""

    axes: Ints  # by node
    cuts: Doubles
    centres: Doubles2  # box after box: SHORT features, and the centre's number. Some occur twice
    lows: Doubles2  # (feature, box)
    highs: Doubles2


class BoxScratch(NamedTuple):
    point: Doubles
    points: Doubles2  # of a run of rows
    found: Ints  # by row of the run: its cell, and later its label
    order: Ints  # the run's rows by cell
    ends: Ints  # of the cells in that order. A cell is a node at some depth
    batch: Doubles2  # (line, row)
    near: Ints  # boxes


@inline
def _split_at_median(centres: Doubles2, axis: int) -> None:
    """Hoare's selection."""
    low, high, middle = 0, len(centres) - 1, len(centres) // 2
    while low < high:
        pivot, i, j = centres[middle, axis], low, high
        while i <= j:
            while centres[i, axis] < pivot:
                i += 1
            while centres[j, axis] > pivot:
                j -= 1
            if i <= j:
                one, other = load(centres, (i, 0), STEP), load(centres, (j, 0), STEP)
                store(centres, (i, 0), other)
                store(centres, (j, 0), one)
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high


@kernel
def grow_tree(centres: Doubles2, tree: Tree, point: Doubles) -> None:
    """The order in which the last tree left the centres is a good start."""
    boxes, size, first = len(tree.cuts), len(tree.centres), 0
    for slot in range(size):
        store(tree.centres, (slot, 0), load(centres, (int(tree.centres[slot, SHORT]), 0), SHORT))
    for node in range(1, 2 * boxes):
        own, low, high = tree.centres[first : first + size], splat(np.inf, SHORT), splat(-np.inf, SHORT)
        for slot in range(size):
            low, high = minimum(load(own, (slot, 0), SHORT), low), maximum(load(own, (slot, 0), SHORT), high)
        if node < boxes:
            tree.axes[node] = axis = lowest_bit(bits(high - low == highest(high - low)) | 1 << SHORT - 1)
            _split_at_median(own, axis)
            tree.cuts[node] = own[size // 2, axis]
        else:
            store(point, 0, (low, high))
            for f in range(SHORT):
                tree.lows[f, node - boxes], tree.highs[f, node - boxes] = point[f], point[SHORT + f]
        first, size = (first + size, size) if node & node + 1 else (0, size // 2)


@apart
def _sort_by_cell(rows: Rows, first: int, count: int, tree: Tree, scratch: BoxScratch) -> None:
    ends, points, cells = scratch.ends, scratch.points, len(scratch.ends)
    for cell in range(cells):
        ends[cell] = 0
    for start in range(0, count, _DESCENT):
        lines, depth = range(unsigned(start), unsigned(min(start + _DESCENT, count))), 1
        for i in lines:
            at = first + signed(i)
            fetch_before(rows, selected(rows, at), scratch.point, selected(rows, at + rows.ahead))
            store(points, (i, 0), load(scratch.point, 0, SHORT))
            scratch.found[i] = 1
        while depth < cells:
            for i in lines:
                node = unsigned(scratch.found[i])
                is_above = points[i, unsigned(tree.axes[node])] > tree.cuts[node]  # ties are mostly zeros
                scratch.found[i] = node + node + unsigned(is_above)
            depth *= 2
        for i in lines:
            ends[unsigned(scratch.found[i] - cells)] += 1
    before = 0
    for cell in range(cells):
        ends[cell], before = before, before + ends[cell]
    for i in range(unsigned(count)):
        cell = unsigned(scratch.found[i] - cells)
        scratch.order[unsigned(ends[cell])] = i
        ends[cell] += 1


@inline
def _sum_of_squares(a: Vector, b: Vector, c: Vector, d: Vector, features: int) -> Vector:
    """In the order of `square`."""
    if features <= 2:
        return a * a + b * b
    return (a * a + c * c) + (b * b + d * d)


@inline
def _scan(batch: Doubles2, lane: int, centres: Doubles2, features: int) -> None:
    """Of equally near centres, the one with the least number wins."""
    a, b = load(batch, (0, lane), LANES), load(batch, (1, lane), LANES)
    c, d = load(batch, (2, lane), LANES), load(batch, (3, lane), LANES)
    least, label = load(batch, (LEAST, lane), LANES), load(batch, (LABEL, lane), LANES)
    for j in range(unsigned(len(centres))):
        x = centres[j]
        squares = _sum_of_squares(a - x[0], b - x[1], c - x[2], d - x[3], features)
        label = where(squares == least, minimum(label, x[SHORT]), label)
        least, label = minimum(squares, least), where(squares < least, x[SHORT], label)
    store(batch, (LEAST, lane), least)
    store(batch, (LABEL, lane), label)


@inline
def _gap_to_rows(batch: Doubles2, lane: int, tree: Tree, box: int, f: int) -> Vector:
    values = load(batch, (f, lane), LANES)
    return values - minimum(maximum(values, tree.lows[f, unsigned(box)]), tree.highs[f, unsigned(box)])


@inline
def _is_wanted(batch: Doubles2, lane: int, tree: Tree, box: int, features: int) -> bool:
    """Whether the box could hold a centre for one of the rows."""
    a, b = _gap_to_rows(batch, lane, tree, box, signed(0)), _gap_to_rows(batch, lane, tree, box, signed(1))
    c, d = _gap_to_rows(batch, lane, tree, box, signed(2)), _gap_to_rows(batch, lane, tree, box, signed(3))
    return bits(_sum_of_squares(a, b, c, d, features) <= load(batch, (LEAST, lane), LANES)) != 0


@inline
def _gap_to_boxes(ends: Doubles, tree: Tree, box: int, f: int) -> Vector:
    above, below = (
        load(tree.lows, (f, box), LANES) - ends[SHORT + f],
        ends[f] - load(tree.highs, (f, box), LANES),
    )
    return maximum(maximum(above, below), 0)


@inline
def _squares_to_boxes(ends: Doubles, tree: Tree, box: int, features: int) -> Vector:
    """From the box with these `ends`: the low one of each feature, and then the high ones."""
    a, b = _gap_to_boxes(ends, tree, box, signed(0)), _gap_to_boxes(ends, tree, box, signed(1))
    c, d = _gap_to_boxes(ends, tree, box, signed(2)), _gap_to_boxes(ends, tree, box, signed(3))
    return _sum_of_squares(a, b, c, d, features)


@apart
def _label_batch(lines: Ints, home: int, homes: int, tree: Tree, features: int, scratch: BoxScratch) -> None:
    """The `homes` boxes of the rows' own cell bound their squares. Only boxes within that bound remain."""
    batch, size, count = scratch.batch, len(tree.centres) // len(tree.cuts), -(-len(lines) // LANES) * LANES
    lowest, most, reach = splat(np.inf, SHORT), splat(-np.inf, SHORT), splat(0.0, LANES)
    for i in range(unsigned(count)):
        line = unsigned(lines[min(i, unsigned(len(lines) - 1))])
        point = load(scratch.points, (line, 0), SHORT)
        lowest, most = minimum(point, lowest), maximum(point, most)
        batch[0, i], batch[1, i] = scratch.points[line, 0], scratch.points[line, 1]
        if features > 2:
            batch[2, i], batch[3, i] = scratch.points[line, 2], scratch.points[line, 3]
    for lane in range(0, count, LANES):
        store(batch, (LEAST, lane), splat(np.inf, LANES))
        store(batch, (LABEL, lane), splat(-1.0, LANES))
        _scan(batch, lane, tree.centres[home * size : (home + homes) * size], features)
        reach = maximum(load(batch, (LEAST, lane), LANES), reach)
    store(scratch.point, 0, (lowest, most))
    farthest, listed = highest(reach), unsigned(0)
    for first in range(0, len(tree.cuts), LANES):
        near = bits(_squares_to_boxes(scratch.point, tree, first, features) <= farthest)
        while near:
            scratch.near[listed] = box = first + lowest_bit(near)
            listed, near = listed + unsigned(unsigned(box - home) >= unsigned(homes)), near & near - 1
    for lane in range(0, count, LANES):
        for box in scratch.near[:listed]:
            if _is_wanted(batch, lane, tree, box, features):
                _scan(batch, lane, tree.centres[unsigned(box * size) :][:size], features)
    for i in range(unsigned(len(lines))):
        scratch.found[unsigned(lines[i])] = batch[LABEL, i]


@kernel
def label_by_boxes(
    rows: Rows,
    tree: Tree,
    labels: Ints,
    fresh: bool,
    ledger: Ledger,
    totals: Longs2,
    scratch: BoxScratch,
    turn: Longs,
) -> None:
    """Relabel the rows, and move those that change between the totals, if any. Fresh rows have no label."""
    homes = len(tree.cuts) // len(scratch.ends)
    for first, last in claims(turn, len(labels), len(scratch.found)):
        _sort_by_cell(rows, first, last - first, tree, scratch)
        begin = 0
        for cell in range(len(scratch.ends)):
            end = signed(scratch.ends[cell])
            for start in range(begin, end, BATCH):
                lines = scratch.order[start : min(start + BATCH, end)]
                _label_batch(lines, cell * homes, homes, tree, rows.features, scratch)
            begin = end
        own, found = labels[first:last], scratch.found[: last - first]
        follow_labels(
            rows, first, own[:0] if fresh else own, found, scratch.order, ledger, totals, scratch.point
        )
        copy(found, own)
