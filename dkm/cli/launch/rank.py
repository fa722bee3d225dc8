"""The life of one rank: joining the others, running the job, and ending with them."""

from __future__ import annotations

import argparse
import math
import os
import signal
import socket
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import dkm
from dkm.cli.launch import launchers
from dkm.cli.launch.ending import explain
from dkm.cli.launch.signals import EXPLAINED, Signals, die_with_parent
from dkm.cli.launch.verdict import appoint_witness
from dkm.errors import DkmError, InputError

if TYPE_CHECKING:
    from dkm.cli.launch import Job
    from dkm.comm import Comm
    from dkm.comm.mpi import MpiComm

OWN_OPTIONS = ("threads", "memory")  # these may differ between unlike hosts


def run_alone(args: argparse.Namespace, job: Job) -> int:
    signals = Signals()
    from dkm.comm import Comm

    comm = Comm()
    with signals.interrupting(comm):
        job(comm, _threads(args, comm))
    return 0


def run_joined(launcher: launchers.Launcher, args: argparse.Namespace, job: Job) -> int:
    signals = Signals()
    if launcher.name == "dkm":
        die_with_parent()
        appoint_witness(launcher.rank)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with _deadline(2 * args.timeout):
        comm = _join(launcher)
        _check_alike(comm, args)
        from dkm.comm import watch, world

        def give_up(error: BaseException) -> None:
            status = explain(error)
            time.sleep(0.2)  # the launcher drops output that it has not yet forwarded
            world.abort(status)

        heartbeats = watch.Watch(comm, args.timeout, give_up)
        world.unlink_shared_memory()

    status = 0
    try:
        with comm.together(), signals.interrupting(comm):
            job(comm, _threads(args, comm))
    except BaseException as error:
        if not comm.is_shared(error):
            give_up(world.stranded(comm, error))
        status = comm.broadcast(explain(error, args, aloud=comm.rank == 0))
    with _deadline(args.timeout):
        heartbeats.close()
        world.leave()
    return status


def _join(launcher: launchers.Launcher) -> MpiComm:
    launchers.prepare(
        launcher, len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    )
    warnings.filterwarnings("ignore", "suspicious MPI execution environment")  # said better below
    try:
        from dkm.comm import world
    except (ImportError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        if launcher.name == "dkm":
            explain(DkmError(f"dkm is not properly installed on {socket.gethostname()}: {reason}"))
            signal.raise_signal(EXPLAINED)  # after a plain exit, the launcher would let the others wait
        raise InputError(
            f"found no MPI library for {launcher.name} ({reason}). {launchers.cure(launcher)}"
        ) from None
    comm = world.join()
    if comm.size != launcher.size:
        raise InputError(
            f"{launcher.name} started {launcher.size} processes, but {world.library()} cannot connect them: "
            f"each would run the whole job alone. {launchers.cure(launcher)}"
        )
    return comm


def _check_alike(comm: MpiComm, args: argparse.Namespace) -> None:
    from dkm.comm import world

    options = {name: repr(value) for name, value in vars(args).items() if not callable(value)}
    mine = {"dkm version": dkm.__version__, "usage error": options.pop("usage_error", "none")} | {
        f"option {name.replace('_', '-')}": value
        for name, value in options.items()
        if name not in OWN_OPTIONS
    }
    if difference := world.first_difference(comm, mine):
        raise InputError(f"{difference}. Install the same dkm on every host, and give each the same command")


def _threads(args: argparse.Namespace, comm: Comm) -> int:

    from dkm.comm.placement import thread_share
    from dkm.kernels.team import cores

    share = thread_share(comm, cores())
    return args.threads or min(share, int(os.environ.get("SLURM_CPUS_PER_TASK", share)))


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """MPI starts and ends where no heartbeat or Python handler runs. So SIGALRM ends a rank stuck there."""
    signal.alarm(math.ceil(seconds))
    try:
        yield
    finally:
        signal.alarm(0)
