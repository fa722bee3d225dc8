"""dkm fit: cluster the inputs and store the result."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from typing import TYPE_CHECKING

from dkm.cli import launch, options, sweep

if TYPE_CHECKING:
    from dkm.comm import Comm

EXAMPLES = """\
  dkm fit data/iris.csv -k 3 --class-column species
  dkm fit data/wine.csv -k 2..10
  dkm fit customers.xlsx -k 5 --id-column customer --exclude zip --missing mean
  dkm fit 'shards/*.h5' -k 50 -n 4 -o run.h5
  dkm fit 'site{rank}.h5' -k 50 --hostfile hosts -o 'result{rank}.h5'"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "fit", "cluster the rows of the inputs", EXAMPLES)
    parser.add_argument(
        "-k",
        type=sweep.counts,
        required=True,
        help="the number of clusters, or several to choose from: 2..20 or 5,10,20",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="RESULT",
        help="with {rank} or {host}, each site keeps its own labels (default: result.h5, result-2.h5, ...)",
    )
    options.add_printing(parser)
    options.add_inputs(parser)
    options.add_columns(parser)
    options.add_choice_of_method(parser)
    options.add_tuning(parser)
    parser.add_argument(
        "--checkpoint-every",
        type=launch.interval,
        default=60.0,
        metavar="SECONDS",
        help="how often to save progress; the same command resumes from it (default: %(default)g)",
    )
    launch.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    return launch.run(args, argv, functools.partial(_job, args))


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dkm.cli import reading, record, saving, summary
    from dkm.cli.progress import Progress
    from dkm.io.checkpoint import checkpointing, identity
    from dkm.passes.local import SLACK
    from dkm.passes.points import Points
    from dkm.search.breathing import working_bytes

    watch = record.Stopwatch(comm)
    params = options.params(args, k=sweep.largest(args.k), init="auto")  # checks them before reading
    output = saving.choose(args, comm)
    with Progress(comm, args.quiet) as progress:
        progress.announce_compiling()
        with watch.reading():
            table = reading.read_table(args, comm, threads, progress)
            params = dataclasses.replace(params, init=reading.read_start(args.init, table.features, comm))
        saving.check_ahead(output, table, params, args)

        progress.tick("normalizing")
        private = table.per_site and not args.share_rows
        points = Points.of(table.shard, comm, params.normalize, params.metric, threads, private)
        points.local.spare_bytes -= max(working_bytes(params.k, points.local.features) - SLACK, 0)
        name = identity(points, params, args.k)
        with checkpointing(comm, output.path, name, args.checkpoint_every, progress, progress.say) as journal:
            progress.tick("clustering")
            fit, tried = sweep.fit(points, params, args.k, journal)

            progress.tick("writing")
            fit = saving.without_revealing(fit) if private and not output.per_site else fit
            result = dataclasses.replace(record.record(fit, table, args, comm, threads, watch), sweep=tried)
            path = saving.publish(result, table, output, args)
    if comm.rank == 0:
        summary.show(result, path, args.json)
