"""dkm compare: algorithms by normalizations, as one table."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from dkm.cli import launch, options
from dkm.errors import InputError
from dkm.params import ALGORITHMS, NORMALIZATIONS

if TYPE_CHECKING:
    from dkm.comm import Comm

EXAMPLES = """\
  dkm compare data/wine.csv -k 3 --class-column cultivar
  dkm compare data/wine.csv -k 3 --algorithm all --normalize zscore,minmax -o table.csv
  dkm compare 'site{rank}.h5' -k 10 --hostfile hosts --json"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "compare", "try algorithms by normalizations on one load", EXAMPLES
    )
    parser.add_argument("-k", type=options.count, required=True, help="the number of clusters")
    parser.add_argument("-o", "--output", metavar="TABLE", help="also write the table as .csv or .json")
    options.add_printing(parser)
    options.add_inputs(parser, missing="skip")
    options.add_columns(parser)
    add = parser.add_argument_group("what to compare").add_argument
    for option, name, choices, default in (
        ("--algorithm", "algorithms", ALGORITHMS, "lloyd,liang-tian,genlin"),
        ("--normalize", "normalizations", NORMALIZATIONS, "all"),
    ):
        about = f"some of {', '.join(choices)}; or all (default: {default})"
        add(
            option, f"--{name}", dest=name, type=_some_of(choices), default=default, metavar="A,B", help=about
        )
    add(
        "--seeds",
        type=options.count,
        default=3,
        metavar="N",
        help="runs of each, from --seed up (default: 3)",
    )
    options.add_tuning(parser)
    launch.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    return launch.run(args, argv, functools.partial(_job, args))


def _some_of(choices: tuple[str, ...]) -> Callable[[str], list[str]]:
    def parse(words: str) -> list[str]:
        names = choices if words == "all" else [name.strip() for name in words.split(",")]
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(choices)}, or all; not {unknown[0]!r}")
        return list(dict.fromkeys(names))

    return parse


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dataclasses import replace

    from dkm import metrics
    from dkm.choosing.comparison import Cell, compare
    from dkm.choosing.measures import Silhouette
    from dkm.cli import ranking, reading, record, text
    from dkm.cli.progress import Progress
    from dkm.io.output import Output
    from dkm.model import Fit
    from dkm.passes.points import Points

    def against_classes(fit: Fit) -> dict[str, float]:
        classes = record.classes(fit, table, comm)
        return metrics.against_classes(classes.table) if classes else {}

    methods = [
        options.params(args, algorithm=name, normalize="none", init="auto") for name in args.algorithms
    ]
    output = Output(args.output, comm) if args.output else None
    if output:
        ranking.check(output)
    cells: list[Cell] = []
    with Progress(comm, args.quiet) as progress:
        progress.announce_compiling()
        table = reading.read_table(args, comm, threads, progress)
        init = reading.read_start(args.init, table.features, comm)
        metrics.check_table_size(len(table.class_names), args.k)
        if output:
            output.check_room([entry.path for entry in table.inputs], 0)
        private = table.per_site and not args.share_rows
        for normalize in args.normalizations:
            try:
                with comm.together():
                    points = Points.of(table.shard, comm, normalize, args.metric, threads, private)
            except InputError as refusal:
                cells += [Cell(normalize, name, refused=str(refusal)) for name in args.algorithms]
                continue
            silhouette = Silhouette(points, args.metric, args.k, args.seed)
            chosen = [replace(params, normalize=normalize, init=init) for params in methods]
            cells += compare(points, chosen, args.seeds, silhouette, against_classes, progress)
    if not any(cell.runs for cell in cells):
        raise InputError(cells[0].refused)
    found = ranking.Ranking(cells, table, args.k, comm.size, silhouette.method, silhouette.rows)
    if output and output.writes:
        found.write(output.path)
    if comm.rank == 0:
        print(found.as_json() if args.json else found.describe(), flush=True)
        text.warn((*table.notes, *record.skipped_note(table), *found.warnings()))
