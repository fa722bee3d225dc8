"""The ranks that a launcher has started, for the command line. Importing this starts MPI."""

import os
import re
import signal
import socket
import time
from pathlib import Path
from typing import NoReturn

from mpi4py import MPI

from dkm.comm.failure import Failure
from dkm.comm.mpi import MpiComm
from dkm.errors import DkmError


def join() -> MpiComm:
    return MpiComm(MPI.COMM_WORLD)


def unlink_shared_memory() -> None:
    """Once all ranks have mapped it. MPICH would leave it in memory for good if the job were killed."""
    if (maps := Path("/proc/self/maps")).exists():
        for segment in re.findall(rb"/dev/shm/mpich_shm_\w+$", maps.read_bytes(), re.MULTILINE):
            Path(os.fsdecode(segment)).unlink(missing_ok=True)


def leave() -> None:
    MPI.Finalize()


def library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def has_threads() -> bool:
    return MPI.Query_thread() == MPI.THREAD_MULTIPLE


def first_difference(comm: MpiComm, facts: dict[str, str]) -> str | None:
    """How some rank's facts differ from rank 0's. Bare MPI, which any two versions of dkm have in common."""
    leaders = comm.mpi.bcast(facts)
    differences = (
        f"{name} is {facts.get(name, 'absent')} for rank {comm.rank} on {socket.gethostname()}, "
        f"but {leaders.get(name, 'absent')} for rank 0"
        for name in leaders | facts
        if facts.get(name) != leaders.get(name)
    )
    return next(filter(None, comm.mpi.allgather(next(differences, None))), None)


def stranded(comm: MpiComm, error: BaseException) -> BaseException:
    """What to report of an error that the other ranks could not be told."""
    if isinstance(error, MPI.Exception):
        time.sleep(1 + min(comm.rank, 2))  # the launcher, or else a lower rank, may be about to say it
        error = DkmError(
            f"lost the connection to another rank ({MPI.Get_error_string(error.error_class)}). "
            "Check the hosts and their network, then run the same command again"
        )
    return Failure.of(error, comm.rank).located()


def abort(status: int) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own
    signal.alarm(3)  # in case the launcher is out of reach
    MPI.COMM_WORLD.Abort(status)
    os._exit(status)  # MPICH's Abort can return before the launcher has acted
