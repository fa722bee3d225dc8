"""Collectives. Every rank calls the same ones in the same order, and never inside a block loop."""

from typing import Any

from dkm.comm.solo import Comm

__all__ = ["Comm", "wrap"]


def wrap(communicator: Any) -> Comm:
    """A Comm over an mpi4py communicator, or the solo one for None."""
    if communicator is None:
        return Comm()
    from dkm.comm.mpi import over

    return over(communicator)
