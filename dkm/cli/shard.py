"""dkm shard: divide any input among sites."""

from __future__ import annotations

import argparse
import functools
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dkm.cli import launch, options, text
from dkm.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from dkm.cli.progress import Progress
    from dkm.comm import Comm
    from dkm.io.table import Table

EXAMPLES = """\
  dkm shard data/iris.csv --sites 3 -o sites
  dkm shard data/wine.csv --sites 3 --split class --class-column cultivar -o sites"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "shard", "divide any input into an HDF5 file a site", EXAMPLES)
    add = parser.add_argument
    add("--sites", type=options.count, required=True, metavar="N", help="the number of files")
    add("-o", "--output", required=True, metavar="DIR", help="the folder for site0.h5, site1.h5, ...")
    add(
        "--split",
        choices=("block", "shuffle", "class"),
        default="block",
        help="runs of consecutive rows (the default), rows dealt at random, or runs of classes",
    )
    options.add_writing_of_data(parser)
    options.add_inputs(parser, missing="keep the gaps")
    options.add_columns(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    if args.split == "class" and not args.class_column:
        raise InputError("--split class needs --class-column")
    if any("{rank}" in path or "{host}" in path for path in args.inputs):
        raise InputError("shard reads all its inputs in one process. Put * in place of {rank} or {host}")
    return launch.run(args, argv, functools.partial(_job, args))


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dkm.cli.progress import Progress
    from dkm.io import sites

    options.require_one_process(comm.size, "shard")
    destination = sites.Destination.of(Path(args.output), args.sites, args.replace)
    args.missing = args.missing or "keep"
    with Progress(comm, args.quiet) as progress:
        table = _read(args, comm, threads, progress)
        destination.spare([entry.path for entry in table.inputs])
        site_of_row, sizes = _divide(table, args)
        known_as = {"class": args.class_column, "id": table.id_name, "weight": args.weight_column}
        layout = sites.layout_of(table, known_as)
        progress.tick("writing")
        destination.write(sizes, layout, sites.pieces_of(table, layout, site_of_row))
    print(_describe(table, sizes, args))
    text.warn(table.notes)
    if table.skipped:
        text.warn([f"left out {text.counted(table.skipped, 'row')} with missing values"])


def _read(args: argparse.Namespace, comm: Comm, threads: int, progress: Progress) -> Table:
    """A lone column of words is copied as the classes, so that a later fit can still name it."""
    from dkm.cli import reading
    from dkm.io.columns import TEXT

    args.memory = reading.one_pass_budget(args, comm)
    table = reading.read_table(args, comm, threads, progress)
    words = [name for name, reason in table.ignored.items() if reason == TEXT]
    if len(words) == 1 and not args.class_column:
        with suppress(InputError):  # too many different words to be classes
            with_classes = argparse.Namespace(**vars(args) | {"class_column": words[0]})
            table = reading.read_table(with_classes, comm, threads, progress)
            args.class_column = words[0]
    return table


def _divide(table: Table, args: argparse.Namespace) -> tuple[np.ndarray, list[int]]:
    import numpy as np

    from dkm.io import splitting

    rows = table.shard.rows
    if args.split == "class" and table.classes is not None:
        runs = splitting.by_class(table.classes, len(table.class_names), args.sites)
    elif args.split == "shuffle":
        runs = splitting.shuffled(rows, args.sites, args.seed)
    else:
        runs = splitting.in_blocks(rows, args.sites)
    site_of_row = table.shard.per_row(np.min_scalar_type(args.sites))
    sizes = np.zeros(args.sites, np.int64)
    for span, chosen in runs:
        site_of_row[span] = chosen
        sizes += np.bincount(chosen, minlength=args.sites)
    return site_of_row, sizes.tolist()


def _describe(table: Table, sizes: list[int], args: argparse.Namespace) -> str:
    from dkm.io.columns import ROLES

    files = text.listed([f"site{site}.h5 ({size:,})" for site, size in enumerate(sizes)], 4)
    facts = [
        ("Wrote", f"{text.counted(sum(sizes), 'row')} to {args.output}: {files}"),
        ("Features", f"{len(table.features):,}: {text.listed(table.features)}"),
    ]
    others = {name: f"{name} ({reason})" for name, reason in table.ignored.items()}
    copied = [others.pop(name) for name, reason in table.ignored.items() if reason in ROLES]
    facts += [("Also kept", text.listed(copied))] * bool(copied)
    facts += [("Not copied", text.listed(list(others.values())))] * bool(others)
    roles = ["--class-column", "class"] * bool(args.class_column)
    roles += ["--weight-column", "weight"] * bool(args.weight_column)
    pattern = str(Path(args.output, "site{rank}.h5"))
    return f"{text.facts(facts)}\n{text.next_fit(pattern, '-k', 'K', *roles, ranks=args.sites)}"
