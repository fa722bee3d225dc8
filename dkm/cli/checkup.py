"""What `dkm doctor` finds out on each rank. A problem is noted, so that one run shows them all."""

import argparse
import hashlib
import os
import platform
import socket
import statistics
import subprocess
import sys
import time
from importlib import metadata
from typing import Any

import numpy as np

import dkm
from dkm import fitting
from dkm.cli import text
from dkm.cli.launch import launchers, supervisor
from dkm.comm import Comm
from dkm.errors import DkmError
from dkm.io import paths, readers, result
from dkm.io.budget import default_budget
from dkm.io.output import Output
from dkm.io.readers.source import reading
from dkm.io.table import Selection
from dkm.kernels import build, team
from dkm.params import Params
from dkm.passes import chance
from dkm.passes.points import Points
from dkm.shard import ArrayShard

_PROBE_BYTES = 1 << 20
_MPI_TRIAL = "from dkm.comm import world as w; c = w.join(); c.rank or print(c.size, w.library())"


def examine(args: argparse.Namespace, comm: Comm, threads: int) -> dict[str, Any]:
    """Collective. Times are in seconds, memory in bytes and bandwidth in bytes a second."""
    file_problems: list[str] = []
    inputs, shared_files = _check_inputs(args, comm.rank, threads, file_problems)
    own = {
        "rank": comm.rank,
        "host": socket.gethostname(),
        "versions": _versions(),
        "processor": build.PROCESSOR[1],
        "cores": team.cores(),
        "threads": threads,
        "memory": default_budget(comm),
        "inputs": inputs,
        "shared_files": shared_files,
        "output": _check_output(args.output, comm, file_problems),
        "file_problems": file_problems,
        "trial_fit": _trial_fit(threads),
    }
    ranks = comm.allgather(own)
    for rank, bandwidth in zip(ranks, _bandwidths(comm), strict=True):
        rank["bandwidth"] = bandwidth
    problems = [problem for rank in ranks for problem in _problems_of(rank, ranks[0])]
    launcher, library = _mpi(comm, problems)
    return {
        "ranks": comm.size,
        "launcher": launcher,
        "library": library,
        "latency": _latency(comm),
        "per_rank": ranks,
        "problems": problems,
    }


def _problems_of(rank: dict[str, Any], first: dict[str, Any]) -> list[str]:
    readable = not (rank["file_problems"] or first["file_problems"])
    if readable and rank["shared_files"] != first["shared_files"]:
        rank["file_problems"].append(f"sees other files than rank 0 by these names. {paths.UNLIKE_COPIES}")
    found = list(rank["file_problems"])
    if rank["trial_fit"] != first["trial_fit"]:
        found.append("gets other bits than rank 0 in a trial fit. Install the same versions on both")
    return [f"rank {rank['rank']} on {rank['host']}: {problem}" for problem in found]


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "numba", "h5py", "mpi4py")}
    return {"dkm": dkm.__version__, "Python": platform.python_version(), **libraries}


def _check_inputs(args: argparse.Namespace, rank: int, threads: int, problems: list[str]) -> tuple[str, str]:
    """What this rank can read, and a hash of the files that all ranks should see alike."""
    count, total, shared = 0, 0, hashlib.sha256()
    for pattern in args.inputs:
        own_pattern = paths.at_site(pattern, rank)
        try:
            files = [path for path in paths.expand(own_pattern) if not readers.is_result(path)]
            for path in files:
                with reading(path):
                    stamp = paths.stamp(path)
                count, total = count + 1, total + os.path.getsize(path)
                if own_pattern == pattern:
                    shared.update(ascii((path, stamp)).encode())
            for path in files[:1] if rank == 0 or own_pattern != pattern else ():
                readers.survey(path, Selection(dataset=args.dataset), threads)
        except (DkmError, OSError) as error:
            problems.append(str(error))
    found = f"{text.counted(count, 'file')}, {text.size(total)}" if args.inputs else "-"
    return "FAILED" if problems else found, shared.hexdigest()[:16]


def _check_output(name: str | None, comm: Comm, problems: list[str]) -> str:
    if name is None:
        return "-"
    output = Output(name, comm)
    try:
        output.check(result.is_result, result.FORMAT)
    except (DkmError, OSError) as error:
        problems.append(str(error))
        return "FAILED"
    return "writable" if output.writes else "-"


def _trial_fit(threads: int) -> str:
    """A hash of a small fit on this rank alone. It also compiles the kernels, ahead of the job."""
    rows = chance.uniform(0, 2000 * 5).reshape(-1, 5)
    fit = fitting.fit(Points.of(ArrayShard(rows), Comm(), "zscore", "euclidean", threads), Params(k=4))
    return hashlib.sha256(fit.model.centres.tobytes() + fit.labels.tobytes()).hexdigest()[:16]


def _mpi(comm: Comm, problems: list[str]) -> tuple[str, str]:
    """The launcher and library in use. A rank alone tries those that -n would use."""
    if comm.size > 1 and (launcher := launchers.detect()):
        from dkm.comm import world

        if not world.has_threads():
            problems.append(
                f"{world.library()} lacks MPI_THREAD_MULTIPLE, so --timeout cannot notice a lost rank"
            )
        return "MPICH's mpiexec, started by dkm" if launcher.name == "dkm" else launcher.name, world.library()
    try:
        mpiexec = supervisor.find_mpiexec()
        command = [mpiexec, "-n", "2", sys.executable, "-P", "-c", _MPI_TRIAL]
        env = supervisor.environment() | launchers.ONE_HOST
        trial = subprocess.run(command, env=env, input="", capture_output=True, text=True, timeout=60)
    except (DkmError, subprocess.TimeoutExpired) as error:
        problems.append(str(error))
        return "none", "none"
    size, _, library = trial.stdout.partition("\n")[0].partition(" ")
    if trial.returncode or size != "2":
        problems.append(f"{mpiexec} could not start two connected ranks: {trial.stderr.strip()[-300:]}")
        return mpiexec, "none"
    return f"none now; -n and --hostfile would use {mpiexec}", library


def _latency(comm: Comm) -> float | None:
    seconds = []
    for _ in range(50):
        start = time.perf_counter()
        comm.sum(np.zeros(1, np.int64))
        seconds.append((time.perf_counter() - start) / 2)  # a roll call and the sum
    return statistics.median(seconds) if comm.size > 1 else None


def _bandwidths(comm: Comm) -> list[float | None]:
    """From each rank in turn to rank 0. The first probe warms the connection up, and the second is timed."""
    arrivals = [time.perf_counter() for _ in comm.relay([bytes(_PROBE_BYTES)] * 2)]
    rates = [_PROBE_BYTES / (end - start) for start, end in zip(arrivals[2::2], arrivals[3::2], strict=True)]
    return comm.broadcast([None, *rates])
