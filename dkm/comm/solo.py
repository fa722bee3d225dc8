"""What each collective means, in its form for one rank."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Comm:
    """One rank alone. It never loads MPI."""

    rank = 0
    size = 1
    bytes_sent = 0
    seconds_waiting = 0.0

    def sum(self, totals: np.ndarray) -> np.ndarray:
        """Add int64 arrays over ranks, wrapping on overflow. The result may be the argument itself."""
        return totals

    def max(self, values: np.ndarray) -> np.ndarray:
        return values

    def gather(self, item: T) -> list[T]:
        """Every rank's item on rank 0, in rank order; an empty list elsewhere."""
        return [item]

    def allgather(self, item: T) -> list[T]:
        return [item]

    def broadcast(self, item: T) -> T:
        """Rank 0's item."""
        return item

    def relay(self, items: Iterable[T]) -> Iterator[T]:
        """On rank 0, every rank's items in rank order, one at a time. Elsewhere it sends and yields none."""
        yield from items

    @contextmanager
    def together(self) -> Iterator[None]:
        """An exception on any rank inside this block is raised, as one and the same error, on all."""
        yield

    def interrupt(self, error: BaseException) -> None:
        """For signal handlers: raise `error` now, or as soon as the collective under way has ended."""
        raise error
