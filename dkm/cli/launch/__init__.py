"""Where a command runs: alone, on ranks that it starts, or on the ranks of mpirun or srun."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from dkm.cli.launch import launchers
from dkm.cli.launch.ending import explain
from dkm.errors import InputError

if TYPE_CHECKING:
    from dkm.comm import Comm

    Job = Callable[[Comm, int], object]


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("ranks and threads")
    group.add_argument("-n", dest="ranks", type=count, metavar="N", help="start N ranks (processes)")
    group.add_argument(
        "--hostfile", metavar="FILE", help="start ranks over ssh on these hosts: HOST, HOST:N or HOST slots=N"
    )
    group.add_argument(
        "--threads", type=count, metavar="N", help="threads in each rank (default: its share of the cores)"
    )
    group.add_argument(
        "--timeout",
        type=seconds,
        default=60.0,
        metavar="SECONDS",
        help="end the job when a rank has been dead or cut off for this long (default: 60)",
    )


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    if not 1 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be 1 second or more, not {text!r}")
    return float(text)


def is_spokesman() -> bool:
    """Whether this process prints what every rank would, such as a usage error. Needs no MPI."""
    launcher = launchers.detect()
    return launcher is None or launcher.rank == 0


def run(args: argparse.Namespace, argv: list[str], job: Job) -> int:
    """Call `job(comm, threads)` on every rank, print the error if there is one, and give the exit status."""
    launcher = launchers.detect()
    try:
        if launcher and launcher.size > 1:
            if args.ranks not in (None, launcher.size):
                raise InputError(
                    f"{launcher.name} has started {launcher.size} ranks, but -n asks for {args.ranks}. "
                    "Leave out -n"
                )
        elif not (launcher and launcher.name == "dkm") and (args.hostfile or (args.ranks or 1) > 1):
            from dkm.cli.launch.supervisor import supervise

            return supervise(args, argv)

        from dkm.cli.launch import rank

        if launcher and launcher.size > 1:
            return rank.run_joined(launcher, args, job)
        return rank.run_alone(args, job)
    except (Exception, KeyboardInterrupt) as error:
        return explain(error, aloud=is_spokesman())
