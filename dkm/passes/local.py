"""One rank's rows as points of the working space. Nothing here communicates."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from dkm.kernels import team
from dkm.kernels.rows import STEP, Rows, fetch_points, find_distances, find_extremes, find_squares
from dkm.kernels.totals import Ledger, add_points
from dkm.passes import exact
from dkm.shard import ROW_TYPES, ArrayShard, Shard, row_type

NO_LABELS, NO_NUMBERS = np.empty(0, np.int32), np.empty(0)
SLACK = 1 << 24  # bytes that are too few to be counted against a shard's spare ones
_ALL_ROWS = np.empty(0, np.int64)
_PIECE_BYTES, _TOTALS_BYTES = 1 << 22, 1 << 25
_AHEAD_BYTES = 6144  # about what one core can have on its way from memory


def pad(points: np.ndarray) -> np.ndarray:
    """A float64 copy with zeros after the last feature, as the kernels take points and centres."""
    padded = team.aligned((*points.shape[:-1], team.round_up(points.shape[-1], STEP)), np.float64)
    padded[..., : points.shape[-1]] = points
    return padded


def as_rows(values: np.ndarray, threads: int) -> np.ndarray:
    """In C order and one of ROW_TYPES. Copying a data frame's columns takes longer than labelling them."""
    if values.flags.c_contiguous and values.dtype == row_type(values):
        return values
    rows, parts = np.empty(values.shape, row_type(values)), team.worth(threads, 2 * values.size)
    pairs = zip(np.array_split(rows, parts), np.array_split(values, parts), strict=True)
    team.share(partial(np.copyto, casting="unsafe"), list(pairs))
    return rows


def squares_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The squared distance between each two points of the same number. `b` may be a single one."""
    squares = np.empty(len(a))
    find_squares(a, b, squares)
    return squares


def distances_between(points: np.ndarray, others: np.ndarray, threads: int) -> np.ndarray:
    """From each point to each other."""
    zeros = np.zeros(points.shape[1])
    space = LocalPoints(ArrayShard(points[:0]), zeros, zeros + 1, False, threads)
    return space.distances(space.view(points), others)


def values_of(rows: Rows) -> np.ndarray:
    return rows.raw.view(ROW_TYPES[rows.kind])


def count_of(rows: Rows) -> int:
    return len(rows.selection) or len(rows.raw)


def select(rows: Rows, positions: np.ndarray) -> Rows:
    return rows._replace(selection=rows.selection[positions] if len(rows.selection) else positions)


def cut(rows: Rows, span: slice) -> Rows:
    if len(rows.selection):
        return rows._replace(selection=rows.selection[span])
    return rows._replace(raw=rows.raw[span], weights=rows.weights[span])


class LocalPoints:
    """A shard's rows, each as (value - anchor) * scale, and of length 1 if `angular`."""

    def __init__(
        self, shard: Shard, anchor: np.ndarray, scale: np.ndarray, angular: bool, threads: int
    ) -> None:
        self.shard, self.angular, self.threads = shard, angular, threads
        self.rows, self.features = shard.rows, shard.features
        self.anchor, self.scale = pad(anchor), pad(scale)
        self.width = len(self.anchor)
        self.plain = not (np.count_nonzero(self.anchor.view(np.int64)) or np.count_nonzero(scale != 1))
        self.labels_once = shard.resident and not shard.spare_bytes  # as `predict` does
        self.spare_bytes = shard.spare_bytes  # less what else takes much room
        self._views: list[tuple[slice, Rows]] = []
        self.rounded: Any = None  # the screens keep their coding here, and a resident shard's rounded rows
        self.crowds: Any = None  # the districts of a sample; False once there is no more to look for

    def view(self, values: np.ndarray, weights: np.ndarray | None = None) -> Rows:
        kind, weights = ROW_TYPES.index(values.dtype), NO_NUMBERS if weights is None else weights
        raw, weights = values.view(np.uint8), weights.view()
        raw.flags.writeable = weights.flags.writeable = False  # to numba these are other types
        ahead, frame = _AHEAD_BYTES // raw.shape[1] + 1, (self.anchor, self.scale, self.plain, self.angular)
        return Rows(raw, kind, self.features, values.itemsize, ahead, *frame, weights, _ALL_ROWS)

    def blocks(self) -> Iterable[tuple[slice, Rows]]:
        if self._views:
            return self._views
        views = ((block.span, self.view(block.values, block.weights)) for block in self.shard.blocks())
        if self.shard.resident:
            self._views = list(views)
        return self._views or views

    def pieces(self) -> Iterator[tuple[slice, Rows]]:
        """The blocks in parts whose float64 points take a few megabytes."""
        step = max(1, _PIECE_BYTES // (8 * self.width))
        for span, rows in self.blocks():
            for start in range(0, len(rows.raw), step):
                part = cut(rows, slice(start, start + step))
                yield slice(span.start + start, span.start + start + len(part.raw)), part

    def points(self, rows: Rows) -> np.ndarray:
        points = np.empty((len(rows.raw), self.width))
        fetch_points(rows, points)
        return points

    @property
    def values(self) -> np.ndarray:
        """Of the first block, which is all of a resident shard."""
        return values_of(next(iter(self.blocks()))[1])

    def sample(self, count: int, values: np.ndarray | None = None) -> Rows:
        """Up to `count` rows at even steps: of a block's values, or else of a resident shard."""
        return self.view(self._spread(self.values if values is None else values, count))

    def _spread(self, values: np.ndarray, count: int) -> np.ndarray:
        return values[:: len(values) // count + 1].copy()

    def distances(
        self, rows: Rows, centres: np.ndarray, labels: np.ndarray = NO_LABELS, by_manhattan: bool = False
    ) -> np.ndarray:
        """A line a row: to every centre, or with `labels` to its own."""
        distances = np.empty((len(rows.raw), 1 if len(labels) else len(centres)))
        threads = team.worth(self.threads, distances.size * (self.width / 4 + 8))
        rooms = [(self.room(),) for _ in range(threads)]
        team.run(find_distances, (rows, centres, labels, by_manhattan, distances), rooms)
        return distances

    def pick(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, in original units, and the weights of these rows, given in rising order."""
        values, weights = [], [NO_NUMBERS]
        for block in self.shard.blocks() if len(chosen) else ():
            first, last = np.searchsorted(chosen, (block.span.start, block.span.stop))
            inside = chosen[first:last] - block.start
            values.append(block.values.take(inside, axis=0))
            weights.append(np.ones(len(inside)) if block.weights is None else block.weights[inside])
        picked = values[0] if len(values) == 1 else np.concatenate(values or [np.empty((0, self.features))])
        return picked, np.concatenate(weights)

    def make_room_for_sample(self, rows: int) -> None:
        """Drop the rounded rows unless both fit. A rounded value takes 2 bytes, and a sampled one 4 more."""
        if self.features * (2 * self.rows + 6 * rows) > self.spare_bytes + SLACK:
            self.rounded = None

    def sweep_threads(self) -> int:
        return team.worth(self.threads, self.rows * (self.width + 8))

    def per_row(self, dtype: type, *shape: int) -> np.ndarray:
        return self.shard.per_row(dtype, *shape)

    def room(self) -> np.ndarray:
        return team.aligned(self.width, np.float64)

    def extremes(self) -> np.ndarray:
        """What `find_extremes` gives for each raw column, and then for the weights."""
        start = np.array([[np.inf], [-np.inf], [np.inf], [0.0]])
        found = [pad(start.repeat(self.width, axis=1)) for _ in range(self.sweep_threads())]
        of_weights = start.repeat(STEP, axis=1)
        for _, rows in self.blocks():
            team.run(find_extremes, (rows,), [(part,) for part in found])
            weights = rows.weights if len(rows.weights) else np.ones(1)
            team.run(
                find_extremes, (self.view(weights.reshape(-1, 1))._replace(features=1),), [(of_weights,)]
            )
        return np.hstack([merge_extremes(found)[:, : self.features], of_weights[:, :1]])

    def sweep(
        self, kernel: Callable[..., None], shape: tuple[int, int], arguments: Callable[[slice, Rows], tuple]
    ) -> np.ndarray:
        """The totals that kernel(*arguments(span, rows), totals, point, turn) makes of all blocks."""
        room = max(_TOTALS_BYTES, self.rows * self.features // 2)  # for the totals of all threads
        threads = min(self.sweep_threads(), max(2, room // (8 * math.prod(shape) or 1)))
        workers = [(team.aligned(shape, np.int64), self.room()) for _ in range(threads)]
        for span, rows in self.blocks():
            team.run(kernel, arguments(span, rows), workers)
        return add_up(workers)

    def totals(
        self, ledger: Ledger, labels: np.ndarray = NO_LABELS, k: int = 1, squared: bool = False
    ) -> np.ndarray:
        return self.sweep(
            add_points,
            (k, exact.line_length(ledger)),
            lambda span, rows: (rows, labels[span], squared, ledger),
        )


class Selection(LocalPoints):
    """Some rows of a resident shard, where they lie. Only the screens can work on these."""

    def __init__(self, whole: LocalPoints, chosen: np.ndarray) -> None:
        ((_, rows),), features = whole.blocks(), whole.features
        super().__init__(
            whole.shard, whole.anchor[:features], whole.scale[:features], whole.angular, whole.threads
        )
        self.chosen, self.rows, self.spare_bytes = chosen, len(chosen), whole.spare_bytes
        self._views = [(slice(0, self.rows), select(rows, chosen))]

    def per_row(self, dtype: type, *shape: int) -> np.ndarray:
        return np.zeros((self.rows, *shape), dtype)

    def _spread(self, values: np.ndarray, count: int) -> np.ndarray:
        return values[super()._spread(self.chosen, count)]


def add_up(workers: Sequence[tuple]) -> np.ndarray:
    """Move all threads' totals to the first's, and return those."""
    totals = workers[0][0]
    for other, *_ in workers[1:]:
        totals += other
        other.fill(0)
    return totals


def merge_extremes(parts: list[np.ndarray]) -> np.ndarray:
    least, greatest, finest, poison = np.stack(parts, axis=1)
    # Adding 0.0 turns -0.0, which depends on the order of the rows, into 0.0.
    return np.stack([least.min(axis=0), greatest.max(axis=0), finest.min(axis=0), poison.sum(axis=0)]) + 0.0
