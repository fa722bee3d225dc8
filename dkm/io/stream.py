"""A shard beyond its memory budget. Each pass fetches the next block while this one is in use."""

import math
import mmap
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from dkm.errors import InputError
from dkm.io import means, scratch
from dkm.io.ahead import ahead
from dkm.io.readers.source import Part, Request, Source, reading
from dkm.io.screening import Screen
from dkm.shard import Block

Fetch = Callable[[], np.ndarray]


@dataclass
class MappedRun:
    """Rows that lie in an input or a scratch file just as the kernels want them."""

    file: str | IO[bytes]
    offset: int
    rows: int
    unfilled: bool
    stamp: tuple[int, int] | None = None  # an input's, when it was screened

    def fetches(self, dtype: np.dtype, features: int, step: int) -> Iterator[Fetch]:
        for start in range(0, self.rows, step):
            offset = self.offset + start * features * dtype.itemsize
            yield partial(self._map, offset, (min(step, self.rows - start), features), dtype)

    def _map(self, offset: int, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        if not isinstance(self.file, str):
            return _mapped(self.file, offset, shape, dtype)
        _check_unchanged(self.file, self.stamp)
        with reading(self.file), open(self.file, "rb") as file:
            return _mapped(file, offset, shape, dtype)


@dataclass
class RereadRun:
    """Rows that are decoded again in every pass, for want of scratch space."""

    source: Source
    rows: range
    request: Request
    screen: Screen
    unfilled: bool
    stamp: tuple[int, int]

    def fetches(self, dtype: np.dtype, features: int, step: int) -> Iterator[Fetch]:
        for part in self.source.parts(self.rows, self.request, step):
            yield partial(self._read, part, dtype, features)

    def _read(self, part: Part, dtype: np.dtype, features: int) -> np.ndarray:
        _check_unchanged(self.source.path, self.stamp)
        return self.screen(self.source.path, part, np.empty((part.rows, features), dtype)).values


def stamp(path: str) -> tuple[int, int]:
    with reading(path):
        status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _check_unchanged(path: str, earlier: tuple[int, int] | None) -> None:
    if stamp(path) != earlier:
        raise InputError(f"{path} changed while it was being clustered; run again once it is complete")


def _mapped(file: IO[bytes], offset: int, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """Populating the map does the reading, in the calling thread. It is unmapped with the last reference."""
    slack = offset % mmap.ALLOCATIONGRANULARITY
    flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
    size = slack + math.prod(shape) * dtype.itemsize
    pages = mmap.mmap(file.fileno(), size, flags, mmap.PROT_READ, offset=offset - slack)
    return np.ndarray(shape, dtype, pages, slack)


class StreamShard:
    resident, spare_bytes = False, 0.0

    def __init__(self, features: int, dtype: np.dtype, block_rows: int, free_bytes: int) -> None:
        self.rows, self.features = 0, features
        self.runs: list[MappedRun | RereadRun] = []
        self.weights: np.ndarray | None = None
        self.fill: np.ndarray | None = None
        self._dtype, self._block_rows, self._free_bytes = dtype, block_rows, free_bytes
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def blocks(self) -> Iterator[Block]:
        jobs = (
            partial(self._filled, fetch) if run.unfilled else fetch
            for run in self.runs
            for fetch in run.fetches(self._dtype, self.features, self._block_rows)
        )
        start = 0
        for values in ahead(jobs, threads=1, depth=1):
            stop = start + len(values)
            if stop > start:
                yield Block(start, values, None if self.weights is None else self.weights[start:stop])
            self.release()
            start = stop

    def _filled(self, fetch: Fetch) -> np.ndarray:
        assert self.fill is not None
        values = fetch().copy()
        means.fill_in(values, self.fill)
        return values

    def per_row(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        return self.zeros((self.rows, *shape), dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """In memory while the budget lasts, and after that in a scratch file."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= self._free_bytes:
            array = np.zeros(shape, dtype)
            self._free_bytes -= size
            weakref.finalize(array, self._give_back, size)
            return array
        with scratch.writing(), scratch.new_file() as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # or a full disk would show only as a bus error
                os.posix_fallocate(file.fileno(), 0, size)
            pages = mmap.mmap(file.fileno(), size)
        # Each pass faults the pages in anew, which is quicker where the system offers huge ones.
        with suppress(AttributeError, OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        self._maps.add(pages)
        return np.ndarray(shape, dtype, pages)

    def _give_back(self, size: int) -> None:
        self._free_bytes += size

    def release(self) -> None:
        """Hand the touched pages of per-row arrays back to the system, which keeps their content."""
        for pages in self._maps:
            pages.madvise(mmap.MADV_DONTNEED)
