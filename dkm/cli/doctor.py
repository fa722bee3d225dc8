"""dkm doctor: check an installation, a hostfile or an allocation before a long job."""

from __future__ import annotations

import argparse
import functools
import json
from typing import TYPE_CHECKING, Any

from dkm.cli import launch, options, text
from dkm.errors import DkmError, InputError

if TYPE_CHECKING:
    from dkm.comm import Comm

EXAMPLES = """\
  dkm doctor
  dkm doctor 'site{rank}.h5' -o run.h5 --hostfile hosts
  srun --mpi=pmi2 dkm doctor 'shards/*.h5' -o run.h5"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "doctor", "check the hosts, files and network of a job", EXAMPLES)
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="what each rank must be able to read")
    parser.add_argument("-o", "--output", metavar="RESULT", help="what the job must be able to write")
    parser.add_argument("--dataset", metavar="PATH", help="the table in an HDF5 file, or a workbook's sheet")
    options.add_printing(parser)
    launch.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    return launch.run(args, argv, functools.partial(_job, args))


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dkm.cli import checkup
    from dkm.cli.progress import Progress

    with Progress(comm, args.quiet, "checking") as progress:
        progress.announce_compiling()
        report = checkup.examine(args, comm, threads)
    if comm.rank == 0:
        print(json.dumps(report) if args.json else _describe(report), flush=True)
    if problems := report["problems"]:
        kind = InputError if any(rank["file_problems"] for rank in report["per_rank"]) else DkmError
        raise kind(f"found {text.counted(len(problems), 'problem')}. The first: {problems[0]}")


def _describe(report: dict[str, Any]) -> str:
    ranks = report["per_rank"]
    facts = [("Launcher", report["launcher"]), ("Library", report["library"])]
    for versions in dict.fromkeys(tuple(rank["versions"].items()) for rank in ranks):
        hosts = dict.fromkeys(rank["host"] for rank in ranks if tuple(rank["versions"].items()) == versions)
        names = ", ".join(" ".join(pair) for pair in versions)
        facts.append(("Versions", f"{names} on {text.listed(list(hosts))}"))
    if report["latency"]:
        facts.append(("Latency", f"{report['latency'] * 1e3:.3f} ms for a collective of all ranks"))

    columns = {
        "rank": lambda rank: str(rank["rank"]),
        "host": lambda rank: rank["host"],
        "processor": lambda rank: rank["processor"],
        "cores": lambda rank: str(rank["cores"]),
        "threads": lambda rank: str(rank["threads"]),
        "memory": lambda rank: text.size(rank["memory"]),
        "inputs": lambda rank: rank["inputs"],
        "output": lambda rank: rank["output"],
        "bandwidth to rank 0": lambda rank: f"{rank['bandwidth'] * 8e-6:,.0f} Mb/s" if rank["rank"] else "-",
    }
    table = text.table([[title, *map(cell, ranks)] for title, cell in columns.items()])
    verdict = text.facts(("Problem", problem) for problem in report["problems"])
    return f"{text.facts(facts)}\n\n{table}\n\n{verdict or 'No problems found.'}"
