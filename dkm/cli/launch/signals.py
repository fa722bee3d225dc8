"""TERM, INT and USR1 all mean: stop, tidily."""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dkm.errors import DkmError, InputError

if TYPE_CHECKING:
    from dkm.comm import Comm

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
EXPLAINED = signal.SIGUSR2  # what a rank dies of when it has said why it cannot join the others
PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """Ranks that outlived a `kill -9` of their launcher would write beside the next run."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Interrupted(KeyboardInterrupt):
    """Once a plain KeyboardInterrupt has passed through exec(), Python exits by SIGINT whatever we return."""


class Signals:
    """Holds back a stop signal until there is a job to interrupt. Repeats are ignored, to let it tidy up."""

    def __init__(self) -> None:
        self._received: Interrupted | None = None
        self._comm: Comm | None = None
        for number in STOP_SIGNALS:
            signal.signal(number, self._handle)
        sys.unraisablehook = self._repeat_if_swallowed

    @contextmanager
    def interrupting(self, comm: Comm) -> Iterator[None]:
        from dkm.comm.failure import interruption

        try:
            self._comm = comm
            if self._received:
                raise self._received
            yield
        except BaseException as error:
            self._comm = None
            stop = interruption(error)
            if stop is None or (isinstance(error, DkmError) and not isinstance(error, InputError)):
                raise  # not from a signal, or already says what became of the checkpoint
            raise Interrupted(*stop.args) from error
        finally:
            self._comm = None
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)  # srun sends TERM once the first rank has exited

    def _handle(self, number: int, frame: object) -> None:
        if not self._received:
            self._received = Interrupted(signal.Signals(number).name)
            if self._comm:
                self._comm.interrupt(self._received)

    def _repeat_if_swallowed(self, lost: sys.UnraisableHookArgs) -> None:
        """Python drops what is raised in a finalizer or a callback from C, and compiling is full of those."""
        if self._received and lost.exc_value is self._received:
            threading.Timer(0.05, signal.raise_signal, [signal.Signals[str(self._received)]]).start()
            self._received = None
        else:
            sys.__unraisablehook__(lost)
