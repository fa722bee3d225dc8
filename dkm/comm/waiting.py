"""Waiting for a request. MPI's own wait spins, and so takes a core from the very rank that it waits for."""

import os
import time

from mpi4py import MPI

SPIN_SECONDS = 0.02
LONGEST_NAP = 0.002
SLOW_YIELD = 0.001  # means that another process has had this core
CROWDED_SECONDS = 0.05


class Waiter:
    """Yielding answers soonest on a free core. On a shared one it costs a time slice, and a nap less."""

    def __init__(self) -> None:
        self._crowded_until = 0.0

    def wait(self, request: MPI.Request) -> None:
        start = time.perf_counter()
        while not request.Test():
            now = time.perf_counter()
            if now - start > SPIN_SECONDS or now < self._crowded_until:
                time.sleep(min((now - start) / 100, LONGEST_NAP))
            else:
                os.sched_yield()
                if time.perf_counter() - now > SLOW_YIELD:
                    self._crowded_until = now + CROWDED_SECONDS
