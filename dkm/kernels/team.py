"""The threads of one rank."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import addressof, c_char
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

T = TypeVar("T")

# Waking a thread takes about as long as this many cycles of work.
CYCLES_PER_THREAD = 300_000
TURN = 16  # words: the rows taken from a thread's share, its number, the count of threads, and padding
_ALONE = np.array([0, 0, 1], np.int64)
_MOST_THREADS = 1024


def cores() -> int:
    """The cores that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, _quota())


@cache
def _quota() -> int:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            allowed, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
        except OSError:
            continue
        if allowed.isdigit():
            return math.ceil(int(allowed) / int(period))
    return _MOST_THREADS


@cache
def _thread(process: int, number: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(1, "dkm")


def worth(threads: int, cycles: float) -> int:
    """How many of the threads a job of about this many cycles can keep busy."""
    return max(1, min(threads, int(cycles // CYCLES_PER_THREAD)))


def run(kernel: Callable[..., object], shared: tuple, own: Sequence[tuple]) -> None:
    """Call kernel(*shared, *own[thread], turn) on up to len(own) threads. See `claims` for `turn`."""
    if len(own) == 1:  # small jobs are many, and would feel the bookkeeping
        kernel(*shared, *own[0], _ALONE.copy())
        return
    turns = np.zeros((len(own), TURN), np.int64)
    turns[:, 2] = len(own)
    for i in range(1, len(own)):
        turns[i, 1] = i
    others = [_thread(os.getpid(), i).submit(kernel, *shared, *own[i], turns[i]) for i in range(1, len(own))]
    try:
        kernel(*shared, *own[0], turns[0])
    finally:
        started = [other for other in others if not other.cancel()]
        failures = [other.exception() for other in started]
    for failure in filter(None, failures):
        raise failure


def share(function: Callable[..., T], parts: Sequence[tuple]) -> list[T]:
    """Call function(*part) for each part, each on a thread. It should release the GIL."""
    others = [_thread(os.getpid(), i).submit(function, *parts[i]) for i in range(1, len(parts))]
    return [function(*parts[0]), *(other.result() for other in others)]


def aligned(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line and share none: a vector load across two lines takes twice as long."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 128, np.uint8)
    return np.ndarray(shape, dtype, memory, -addressof(c_char.from_buffer(memory.data)) % 64)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step
