"""Running jobs a few steps ahead of the loop that wants their results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(jobs: Iterable[Callable[[], T]], threads: int, depth: int) -> Generator[T, None, None]:
    """The results in order. Unlike `Executor.map`, it starts only `depth` jobs beyond the one in use."""
    pool = ThreadPoolExecutor(threads)
    started: deque[Future[T]] = deque()
    try:
        for job in jobs:
            started.append(pool.submit(job))
            if len(started) > depth:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
