"""Where a command runs: alone, on ranks that it starts, or on the ranks of mpirun or srun."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from dkm.cli.launch import launchers
from dkm.cli.launch.ending import explain
from dkm.cli.options import count
from dkm.errors import DkmError, InputError

if TYPE_CHECKING:
    from dkm.comm import Comm

    Job = Callable[[Comm, int], object]

TIMEOUT = 60.0
LONGEST_INTERVAL = 10**9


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
        type=timeout,
        default=TIMEOUT,
        metavar="SECONDS",
        help="end the job when a rank has been dead or cut off for this long (default: %(default)g)",
    )


def interval(text: str, least: float = 0) -> float:
    if not least <= float(text) <= LONGEST_INTERVAL:
        raise argparse.ArgumentTypeError(f"give seconds from {least:g} to {LONGEST_INTERVAL:,}, not {text!r}")
    return float(text)


def timeout(text: str) -> float:
    return interval(text, least=1)


def refuse(error: DkmError) -> int:
    """End with a usage error. A launcher's ranks meet first, so that it is told once and none waits."""

    def job(comm: Comm, threads: int) -> None:
        raise error

    if (launcher := launchers.detect()) is None or launcher.size == 1:
        return explain(error)
    args = argparse.Namespace(ranks=None, hostfile=None, threads=1, timeout=TIMEOUT, usage_error=str(error))
    return run(args, [], job)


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
        if launcher and launcher.rank:
            time.sleep(2)  # some launchers end the job at the first exit, and rank 0 has yet to speak
        return explain(error, args, aloud=not (launcher and launcher.rank))
