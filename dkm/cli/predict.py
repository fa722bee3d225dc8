"""dkm predict: label rows with a stored model."""

from __future__ import annotations

import argparse
import functools
import json
from typing import TYPE_CHECKING

from dkm.cli import launch, options, text

if TYPE_CHECKING:
    from dkm.cli.progress import Progress
    from dkm.comm import Comm
    from dkm.io.output import Columns
    from dkm.model import Model
    from dkm.shard import Shard

EXAMPLES = """\
  dkm predict run.h5 new.csv -o labels.csv
  dkm predict run.h5 'parts/*.parquet' --id-column customer -o labels.parquet -n 4
  dkm predict run.h5 'site{rank}.h5' -o 'labels{rank}.h5' --hostfile hosts"""

_BLOCK_ROWS = 1 << 20


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "predict", "label rows with a stored model", EXAMPLES)
    parser.add_argument("result", metavar="RESULT", help="a file that dkm fit wrote")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a .csv, .parquet or .h5 file; with {rank} or {host}, each site keeps its own labels",
    )
    options.add_printing(parser)
    options.add_inputs(parser, missing="as in the fit")
    launch.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    return launch.run(args, argv, functools.partial(_job, args))


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dkm.cli import reading, record
    from dkm.cli.progress import Progress
    from dkm.io import labels
    from dkm.io.output import Output

    output = Output(args.output, comm)
    labels.check(output)
    stored = reading.read_stored(args.result, comm)
    with Progress(comm, args.quiet) as progress:
        progress.announce_compiling()
        table = reading.read_like(stored, args, comm, threads, progress)
        read = [args.result, *(entry.path for entry in table.inputs)]
        output.check_room(read, labels.least_bytes(output, len(table.own_rows)))

        found = _label(stored.fit.model, table.shard, threads, progress)
        sizes = comm.sum(record.count_labels(found["cluster"], len(stored.fit.sizes), table))

        progress.tick("writing")
        labels.publish(found, table, output)
    if comm.rank == 0:
        rows = int(sizes.sum())
        figures = {"output": args.output, "rows": rows, "skipped": table.skipped, "sizes": sizes.tolist()}
        print(json.dumps(figures) if args.json else f"Labelled {text.counted(rows, 'row')} in {args.output}")
        text.warn((*table.notes, *record.skipped_note(table)))


def _label(model: Model, shard: Shard, threads: int, progress: Progress) -> Columns:
    """All ranks label at once; only the writing goes rank by rank."""
    from dkm import labelling

    clusters, distances = shard.per_row("int32"), shard.per_row("float64")
    for block in shard.blocks():
        for start in range(0, len(block.values), _BLOCK_ROWS):
            values = block.values[start : start + _BLOCK_ROWS]
            span = slice(block.start + start, block.start + start + len(values))
            progress.tick("labelling", span.start, shard.rows)
            clusters[span], distances[span] = labelling.predict(model, values, threads)
    return {"cluster": clusters, "distance": distances}
