"""Where a rank's rows go as they are read: into memory if the budget allows, or else into a stream."""

import weakref
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dkm.errors import InputError
from dkm.io import means, scratch
from dkm.io.division import Share
from dkm.io.readers.source import Request
from dkm.io.screening import Screen, Screened
from dkm.io.stream import MappedRun, RereadRun, StreamShard, stamp
from dkm.shard import ArrayShard, Shard

STATE_BYTES = 16  # that a fit keeps for each row
_PART_BYTES = 8 << 20  # stays in the processor's cache from reading to screening
_BLOCK_BYTES = 64 << 20
_LEAST_BLOCK_BYTES = 1 << 20  # smaller blocks would save nothing beside the program itself
_MOST_READERS = 16


class Task(NamedTuple):
    share: Share
    request: Request


class Shape(NamedTuple):
    rows: int
    features: int
    dtype: np.dtype
    extra_bytes: int  # a row, for weights and classes

    @property
    def row_bytes(self) -> int:
        return self.features * self.dtype.itemsize

    def rows_in(self, size: int) -> int:
        return max(1, size // (self.row_bytes + self.extra_bytes + STATE_BYTES))


class ResidentStore:
    """Parts are read straight into their place, and move up only to close the gaps of skipped rows."""

    def __init__(self, shape: Shape, threads: int) -> None:
        self.part_rows, self.readers = shape.rows_in(_PART_BYTES), min(threads, _MOST_READERS)
        self._values = np.empty((shape.rows, shape.features), shape.dtype)
        self._offered = self._seen = self.rows = 0
        self._unfilled: list[slice] = []

    def room(self, rows: int) -> np.ndarray:
        self._offered += rows
        return self._values[self._offered - rows : self._offered]

    def keep(self, task: Task, first: int, part: Screened) -> None:
        span = slice(self.rows, self.rows + len(part.values))
        if self.rows < self._seen:
            self._values[span] = part.values
        if part.unfilled:
            self._unfilled.append(span)
        self.rows, self._seen = span.stop, self._seen + part.rows

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.zeros(shape, dtype)

    def release(self) -> None:
        """Nothing lies on disk."""

    def finish(self, weights: np.ndarray | None, fill: np.ndarray | None) -> Shard:
        for span in self._unfilled:
            assert fill is not None
            means.fill_in(self._values[span], fill)
        return ArrayShard(self._values[: self.rows], weights)


class StreamStore:
    """Rows that can be used as they lie stay in their file. Others are decoded once, into a scratch file."""

    def __init__(
        self, shape: Shape, tasks: list[Task], screen: Screen, budget: int, threads: int, neighbours: int
    ) -> None:
        block_bytes = max(_LEAST_BLOCK_BYTES, min(budget // 8, _BLOCK_BYTES))
        if shape.row_bytes > max(budget // 3, _LEAST_BLOCK_BYTES):
            raise InputError(f"one row takes {_size(shape.row_bytes)}; raise --memory to three times that")
        self.part_rows = shape.rows_in(min(block_bytes // 2, _PART_BYTES))
        self.readers = min(threads, _MOST_READERS, max(2, budget >> 26))
        self._shape, self._screen = shape, replace(screen, summing=False)
        # Three blocks may be alive at once, and the kernels need room for a fourth.
        spare = max(0, budget - 4 * block_bytes)
        self._shard = StreamShard(shape.features, shape.dtype, shape.rows_in(block_bytes), spare)
        self.zeros, self.release = self._shard.zeros, self._shard.release
        self._spill: IO[bytes] | None = None
        state = shape.rows * (STATE_BYTES + shape.extra_bytes)
        parsed = shape.row_bytes * sum(len(task.share.rows) for task in tasks if task.share.source.parsed)
        needed, free = parsed + (state if state > spare else 0), scratch.free_bytes() // neighbours
        if needed > free:
            raise InputError(
                f"{shape.rows:,} rows exceed the memory budget, and streaming them needs "
                f"{_size(needed)} in {scratch.folder()}, where {_size(free)} is free for this rank; "
                + scratch.CURE
            )
        self._spill_room = (free - needed) // 2  # a full disk would hurt others, and the result

    @property
    def rows(self) -> int:
        return self._shard.rows

    def room(self, rows: int) -> np.ndarray:
        return np.empty((rows, self._shape.features), self._shape.dtype)

    def keep(self, task: Task, first: int, part: Screened) -> None:
        """`first` is the file's number for the part's first row."""
        source, rows = task.share.source, len(part.values)
        self._shard.rows += rows
        if part.usable is None and source.extent and self._lies_ready(task):
            path, offset = source.extent.path, source.extent.offset + first * self._shape.row_bytes
            self._add(MappedRun(path, offset, rows, part.unfilled, stamp(path)))
        elif source.parsed or part.values.nbytes <= self._spill_room:
            self._spill_room -= 0 if source.parsed else part.values.nbytes
            self._add(self._spilled(part))
        else:
            self._add_reread(task, range(first, first + part.rows), part.unfilled)

    def finish(self, weights: np.ndarray | None, fill: np.ndarray | None) -> Shard:
        self._shard.weights, self._shard.fill = weights, fill
        return self._shard

    def _lies_ready(self, task: Task) -> bool:
        extent, shape = task.share.source.extent, self._shape
        return (
            extent is not None
            and (extent.dtype, extent.width) == (shape.dtype, shape.features)
            and extent.offset % shape.dtype.alignment == 0
            and task.request.features == tuple(range(shape.features))
            and (len(task.share.rows) * shape.row_bytes >= _LEAST_BLOCK_BYTES or not self._spill_room)
        )  # small files are better gathered into whole blocks

    def _spilled(self, part: Screened) -> MappedRun:
        if self._spill is None:
            self._spill = scratch.new_file()
            weakref.finalize(self._shard, self._spill.close)
        offset = self._spill.tell()
        with scratch.writing():
            self._spill.write(part.values.data)
            self._spill.flush()
        return MappedRun(self._spill, offset, len(part.values), part.unfilled)

    def _add(self, run: MappedRun) -> None:
        last = self._shard.runs[-1] if self._shard.runs else None
        if (
            isinstance(last, MappedRun)
            and (last.file, last.stamp) == (run.file, run.stamp)
            and last.offset + last.rows * self._shape.row_bytes == run.offset
        ):
            last.rows += run.rows
            last.unfilled |= run.unfilled
        else:
            self._shard.runs.append(run)

    def _add_reread(self, task: Task, rows: range, unfilled: bool) -> None:
        source, last = task.share.source, self._shard.runs[-1] if self._shard.runs else None
        if isinstance(last, RereadRun) and last.source is source and last.rows.stop == rows.start:
            last.rows = range(last.rows.start, rows.stop)
            last.unfilled |= unfilled
        else:
            request = task.request._replace(classes=None, ids=None)
            self._shard.runs.append(
                RereadRun(source, rows, request, self._screen, unfilled, stamp(source.path))
            )


Store = ResidentStore | StreamStore


def fits(shape: Shape, budget: int) -> bool:
    """The kernels keep a copy of half the size."""
    return shape.rows * (1.5 * shape.row_bytes + STATE_BYTES + shape.extra_bytes) <= budget


def _size(size: int) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.1f} MB"
