"""Reading a row of any type as a float64 point, and the distance that defines every label."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import types

from dkm.kernels.build import Doubles, Doubles2, Ints, Longs, ReadBytes2, ReadDoubles, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.emit import Emitter, Lanes, word
from dkm.kernels.lanes import (
    Vector,
    load,
    magnitude,
    maximum,
    minimum,
    prefetch,
    signed,
    splat,
    store,
    total,
    unsigned,
    where,
)
from dkm.shard import ROW_TYPES

STEP = 8  # features at a time, on every processor; points and centres are padded with zeros to a multiple
RUN = 1024  # rows that a thread claims at a time


class Rows(NamedTuple):
    """A block as it lies in memory. Its points are (value - anchor) * scale."""

    raw: ReadBytes2
    kind: int  # position in ROW_TYPES: one compiled kernel reads them all
    features: int
    item_size: int
    ahead: int  # how many rows a sweep should ask for before it needs them
    anchor: Doubles
    scale: Doubles
    plain: bool  # every anchor is 0 and every scale 1: long ones would crowd the first cache
    unit_length: bool
    weights: ReadDoubles  # empty if every row counts once
    selection: Longs  # in rising order; empty for all rows. Only the screens and `add_parts` heed it


@word(lambda raw, index, kind, column, features: Lanes(types.float64, STEP))
def read(e: Emitter, raw: Any, index: Any, kind: Any, column: Any, features: Any) -> Any:
    """STEP values from this column of a row, with zeros past its end."""
    counts = Lanes(types.int32, STEP)
    left = e.spread(e.ir.sub(features, column), types.int64, counts)
    present = e.ir.icmp_signed("<", e.llvm(counts)(list(range(STEP))), left)
    cases = [e.ir.append_basic_block() for _ in ROW_TYPES]
    done = e.ir.append_basic_block()
    for number, case in enumerate(cases[:2]):  # the usual types skip the jump table
        otherwise = e.ir.append_basic_block()
        e.ir.cbranch(e.ir.icmp_signed("==", kind, kind.type(number)), case, otherwise).set_weights([99, 1])
        e.ir.position_at_end(otherwise)
    switch = e.ir.switch(kind, cases[-1])
    for number in range(2, len(ROW_TYPES) - 1):
        switch.add_case(number, cases[number])
    e.ir.position_at_end(done)
    values = e.ir.phi(e.llvm(e.result))
    for dtype, case in zip(ROW_TYPES, cases, strict=True):
        e.ir.position_at_end(case)
        element = from_dtype(dtype)
        vector = e.llvm(Lanes(element, STEP))
        start = e.ir.bitcast(e.ir.gep(e.address(raw, index, vector.element), [column]), vector.as_pointer())
        name = f"llvm.masked.load.v{STEP}{'f' if dtype.kind == 'f' else 'i'}{element.bitwidth}.p0"
        stored = e.call(name, vector, start, ir.IntType(32)(1), present, vector(None))
        values.add_incoming(e.convert(stored, element, types.float64), case)
        e.ir.branch(done)
    e.ir.position_at_end(done)
    return values


@inline
def selected(rows: Rows, position: int) -> int:
    """The row at this position of the selection. Past its end, that is some row to prefetch."""
    count = len(rows.selection)
    return rows.selection[unsigned(min(position, count - 1))] if count else position


@inline
def fetch_step(rows: Rows, row: int, f: int, upcoming: int) -> Vector:
    """STEP features of a point, but for its `shrinkage`. Asks memory for those of an upcoming row."""
    values = read(rows.raw, (row, 0), rows.kind, f, rows.features)
    prefetch(rows.raw, (upcoming, f * rows.item_size))
    return values if rows.plain else (values - load(rows.anchor, f, STEP)) * load(rows.scale, f, STEP)


@inline
def _fetch_steps(rows: Rows, row: int, point: Doubles, upcoming: int) -> None:
    f = 0
    while f < rows.features:
        store(point, f, fetch_step(rows, row, f, upcoming))
        f += STEP


@inline
def _inverse_length(point: Doubles) -> float:
    squares = splat(0.0, STEP)
    for f in range(0, len(point), STEP):
        squares += load(point, f, STEP) * load(point, f, STEP)
    length = np.sqrt(total(squares))
    return 1 / length if length > 0 else 1.0


@inline
def shrinkage(rows: Rows, row: int, scratch: Doubles) -> float:
    """The factor that makes a row's steps its point. Work on the steps overlaps the wait for memory."""
    if not rows.unit_length:
        return 1.0
    _fetch_steps(rows, row, scratch, row)
    return _inverse_length(scratch)


@inline
def fetch_before(rows: Rows, row: int, point: Doubles, upcoming: int) -> None:
    """Read a row as a point, and meanwhile ask memory for an upcoming one, which need not exist."""
    _fetch_steps(rows, row, point, upcoming)
    if rows.unit_length:
        shrink = _inverse_length(point)
        for f in range(0, len(point), STEP):
            store(point, f, load(point, f, STEP) * shrink)


@inline
def fetch(rows: Rows, row: int, point: Doubles) -> None:
    fetch_before(rows, row, point, row)


@inline
def shortened(r: Rows, features: int) -> Rows:
    return Rows(
        r.raw,
        r.kind,
        features,
        r.item_size,
        r.ahead,
        r.anchor,
        r.scale,
        r.plain,
        r.unit_length,
        r.weights,
        r.selection,
    )


@inline
def _last_byte(rows: Rows) -> int:
    """Of a row's padding. A masked load waits for that cache line too."""
    return len(rows.anchor) * rows.item_size - 1


@inline
def request_ends(rows: Rows, row: int) -> None:
    prefetch(rows.raw, (row, 0))
    prefetch(rows.raw, (row, _last_byte(rows)))


@inline
def request(rows: Rows, row: int) -> None:
    """Start to bring a row from memory, for a fetch soon after. The processor drops longer bursts."""
    offset = min(_last_byte(rows), 2047)
    while offset > 0:
        prefetch(rows.raw, (row, offset))
        offset -= 64
    prefetch(rows.raw, (row, 0))


@inline
def walk(rows: Rows, first: int, lines: Ints, i: int) -> tuple[int, int]:
    """Along a list of rows, counted from `first`: the i-th, and the upcoming one to ask memory for."""
    ahead = min(rows.ahead + 1, 48)
    if i == 0:
        for line in lines[:ahead]:
            request(rows, selected(rows, first + line))
    upcoming = selected(rows, first + lines[unsigned(min(i + ahead, len(lines) - 1))])
    request_ends(rows, upcoming)
    return selected(rows, first + lines[unsigned(i)]), upcoming


@inline
def fetch_listed(rows: Rows, first: int, lines: Ints, i: int, point: Doubles) -> int:
    """Read the i-th row of a `walk`, and return its number."""
    row, upcoming = walk(rows, first, lines, i)
    fetch_before(rows, row, point, upcoming)
    return row


@inline
def weight(rows: Rows, row: int) -> float:
    return rows.weights[unsigned(row)] if len(rows.weights) else 1.0


@inline
def square(point: Doubles, centres: Doubles2, centre: int) -> float:
    """The squared distance. A row's label is the centre with the least, and of equals the first."""
    squares, f = splat(0.0, STEP), 0
    while f < len(point):
        difference = load(point, f, STEP) - load(centres, (centre, f), STEP)
        squares += difference * difference
        f += STEP
    return total(squares)


@inline
def nearest_of(rivals: Ints, centres: Doubles2, point: Doubles) -> int:
    least, label = np.inf, -1
    for centre in rivals:
        distance = square(point, centres, signed(centre))
        label, least = centre if distance < least else label, min(least, distance)
    return label


@inline
def manhattan(point: Doubles, centres: Doubles2, centre: int) -> float:
    sums, f = splat(0.0, STEP), 0
    while f < len(point):
        sums += magnitude(load(point, f, STEP) - load(centres, (centre, f), STEP))
        f += STEP
    return total(sums)


@inline
def measure(rows: Rows, row: int, upcoming: int, centres: Doubles2, centre: int, scratch: Doubles) -> float:
    """The `square` of a row's point, taken while memory delivers it."""
    shrink, sums, f = shrinkage(rows, row, scratch), splat(0.0, STEP), 0
    while f < rows.features:
        difference = fetch_step(rows, row, f, upcoming) * shrink - load(centres, (centre, f), STEP)
        sums, f = sums + difference * difference, f + STEP
    return total(sums)


@inline
def measure_run(
    rows: Rows, first: int, centres: Doubles2, labels: Ints, squares: Doubles, point: Doubles
) -> None:
    """The `square` from each row, from `first` on, to its centre. Without labels that is centre 0."""
    if rows.features <= STEP and not rows.unit_length:  # a loop over features would double the time
        for i in range(len(squares)):
            row, label = first + i, labels[i] if len(labels) else 0
            difference = fetch_step(rows, row, signed(0), row + rows.ahead) - load(centres, (label, 0), STEP)
            squares[i] = total(difference * difference)
    else:
        for i in range(len(squares)):
            row, label = first + i, labels[i] if len(labels) else 0
            squares[i] = measure(rows, row, row + rows.ahead, centres, signed(label), point)


@kernel
def fetch_points(rows: Rows, points: Doubles2) -> None:
    for row in range(len(points)):
        fetch(rows, row, points[row])


@kernel
def find_squares(a: Doubles2, b: Doubles2, squares: Doubles) -> None:
    for i in range(len(squares)):
        squares[i] = square(a[i], b, min(i, len(b) - 1))


@kernel
def find_distances(
    rows: Rows,
    centres: Doubles2,
    labels: Ints,
    by_manhattan: bool,
    distances: Doubles2,
    point: Doubles,
    turn: Longs,
) -> None:
    """From each row to every centre, or if there are labels to its own."""
    for first, last in claims(turn, len(distances), 16 + RUN // (distances.shape[1] + 1)):
        for row in range(first, last):
            fetch_before(rows, row, point, row + rows.ahead)
            for column in range(distances.shape[1]):
                centre = signed(labels[row]) if len(labels) else column
                if by_manhattan:
                    distances[row, column] = manhattan(point, centres, centre)
                else:
                    distances[row, column] = np.sqrt(square(point, centres, centre))


@kernel
def find_extremes(rows: Rows, extremes: Doubles2, turn: Longs) -> None:
    """Per raw column: the least, the greatest, the least magnitude above 0, and NaN if any is not finite."""
    run = max(8, 8192 // rows.raw.shape[1])  # stays in the first cache while each column is walked
    for first, last in claims(turn, len(rows.raw), 16 * run):
        for start in range(first, last, run):
            for f in range(0, rows.features, STEP):
                least, greatest = load(extremes, (0, f), STEP), load(extremes, (1, f), STEP)
                finest, poison = load(extremes, (2, f), STEP), load(extremes, (3, f), STEP)
                for row in range(start, min(start + run, last)):
                    prefetch(rows.raw, (row + run, f * rows.item_size))
                    values = read(rows.raw, (row, 0), rows.kind, f, rows.features)
                    least, greatest = minimum(values, least), maximum(values, greatest)
                    finest = minimum(where(values == 0.0, np.inf, magnitude(values)), finest)
                    poison += values * 0.0
                store(extremes, (0, f), least)
                store(extremes, (1, f), greatest)
                store(extremes, (2, f), finest)
                store(extremes, (3, f), poison)
