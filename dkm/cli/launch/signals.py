"""TERM, INT and USR1 all mean: stop, tidily."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dkm.comm import Comm

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)


class Signals:
    """Holds back a stop signal until there is a job to interrupt. Repeats are ignored, to let it tidy up."""

    def __init__(self) -> None:
        self._received: KeyboardInterrupt | None = None
        self._comm: Comm | None = None
        for number in STOP_SIGNALS:
            signal.signal(number, self._handle)

    @contextmanager
    def interrupting(self, comm: Comm) -> Iterator[None]:
        self._comm = comm
        try:
            if self._received:
                raise self._received
            yield
        finally:
            self._comm = None

    def _handle(self, number: int, frame: object) -> None:
        if not self._received:
            self._received = KeyboardInterrupt(signal.Signals(number).name)
            if self._comm:
                self._comm.interrupt(self._received)
