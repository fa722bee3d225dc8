"""Collectives over MPI.

Each opens with a roll call: a tiny reduction that says which operation every rank has reached. A rank that
has failed answers the roll call with its error instead, so the others raise it too and never wait for it.
"""

import pickle
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from dkm.comm.failure import Failure, causes
from dkm.comm.solo import Comm
from dkm.comm.waiting import Waiter
from dkm.errors import InputError, Stopped

T = TypeVar("T")

RELAY_TAG = 0x646B


def over(communicator: Any) -> Comm:
    if not isinstance(communicator, MPI.Intracomm) or communicator == MPI.COMM_NULL:
        raise InputError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD; not {communicator!r}")
    return MpiComm(communicator) if communicator.size > 1 else Comm()


class MpiComm(Comm):
    def __init__(self, communicator: MPI.Intracomm) -> None:
        self.mpi = communicator
        self.rank, self.size = communicator.rank, communicator.size
        self.untold: Failure | None = None  # this rank's failure, until the others have heard of it
        self._shared: BaseException | None = None  # the last error that every rank raised
        self._waiter = Waiter()
        self._exchanging = False
        self._interruption: BaseException | None = None

    def sum(self, totals: np.ndarray) -> np.ndarray:
        # Unsigned, because signed overflow is undefined in C.
        unsigned = np.asarray(totals).astype(np.int64, casting="same_kind", copy=False).view(np.uint64)
        return self._reduce("sum", unsigned, MPI.SUM).view(np.int64)

    def max(self, values: np.ndarray) -> np.ndarray:
        return self._reduce("max", values, MPI.LOR if np.asarray(values).dtype == bool else MPI.MAX)

    def gather(self, item: T) -> list[T]:
        packed = pickle.dumps(item)
        with self._collective("gather", len(packed) if self.rank else 0):
            parts = self.mpi.gather(packed) or []
        return [pickle.loads(part) for part in parts]

    def allgather(self, item: T) -> list[T]:
        packed = pickle.dumps(item)
        with self._collective("allgather", len(packed)):
            parts = self.mpi.allgather(packed)
        return [pickle.loads(part) for part in parts]

    def broadcast(self, item: T) -> T:
        packed = b"" if self.rank else pickle.dumps(item)
        with self._collective("broadcast", len(packed)):
            packed = self.mpi.bcast(packed)
        return pickle.loads(packed) if self.rank else item

    def relay(self, items: Iterable[T]) -> Iterator[T]:
        if self.rank == 0:
            yield from items
        # A roll call for each item lets either end fail at any point, and bounds what is in flight.
        for source in range(1, self.size):
            outbox = map(pickle.dumps, items if self.rank == source else ())
            while True:
                packed = next(outbox, b"")
                with self._collective("relay", len(packed)) as length:
                    if packed:
                        self.mpi.Send(packed, 0, RELAY_TAG)
                    elif length and self.rank == 0:
                        self.mpi.Recv(inbox := bytearray(length), source, RELAY_TAG)
                if not length:
                    break
                if self.rank == 0:
                    yield pickle.loads(inbox)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
            with self._collective("end", 0):
                pass
        except BaseException as error:
            if self._exchanging or self.is_shared(error):
                raise  # inside a broken collective, another would only hang
            self._exchanging = True
            self.untold = Failure.of(error, self.rank)
            self._call_roll(f"{type(error)} {error}", 0, error)

    def interrupt(self, error: BaseException) -> None:
        if isinstance(self._shared, KeyboardInterrupt | Stopped):
            return  # another rank's signal came first, and this rank may be saving
        if not self._exchanging:
            raise error
        self._interruption = error

    def is_shared(self, error: BaseException) -> bool:
        """Whether every rank has raised this error, or the one that led to it."""
        return any(cause is self._shared for cause in causes(error))

    def _reduce(self, name: str, values: np.ndarray, operation: MPI.Op) -> np.ndarray:
        result = np.array(values, order="C")
        with self._collective(f"{name} {result.shape} {result.itemsize} {result.dtype.kind}", result.nbytes):
            self._waiter.wait(self.mpi.Iallreduce(MPI.IN_PLACE, result, operation))
        return result

    @contextmanager
    def _collective(self, operation: str, length: int) -> Iterator[int]:
        """Enter once all ranks have come to `operation`. Yields the most bytes that any has to send."""
        self._exchanging = True
        start = time.perf_counter()
        yield self._call_roll(operation, length)
        self.bytes_sent += length
        self.seconds_waiting += time.perf_counter() - start
        self._exchanging = False
        if interruption := self._interruption:
            self._interruption = None
            raise interruption

    def _call_roll(self, operation: str, length: int, error: BaseException | None = None) -> int:
        code = zlib.crc32(operation.encode(errors="replace"))
        # One maximum gives the lowest rank that failed, and the largest and smallest code.
        answers = np.array([0 if error is None else self.size - self.rank, code, -code, length], np.int64)
        self._waiter.wait(self.mpi.Iallreduce(MPI.IN_PLACE, answers, MPI.MAX))
        self.bytes_sent += answers.nbytes
        failed, highest, lowest, longest = answers.tolist()
        alike = highest == -lowest
        if alike and not failed:
            return longest

        if not failed:
            reached = dict.fromkeys(self.mpi.allgather(operation))
            error = RuntimeError(f"the ranks have come to different collectives: {'; '.join(reached)}")
        elif not alike:  # an error that every rank found for itself needs no place
            error = self.mpi.bcast(self.untold, self.size - failed).located()
        assert error is not None
        self._shared, self.untold, self._interruption, self._exchanging = error, None, None, False
        raise error
