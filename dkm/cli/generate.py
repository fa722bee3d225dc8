"""dkm generate: a synthetic mixture with classes, of any size."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from dkm.cli import launch, options, text
from dkm.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from dkm.cli.progress import Progress
    from dkm.comm import Comm
    from dkm.io.mixture import Mixture
    from dkm.io.output import Columns

EXAMPLES = """\
  dkm generate --rows 1e6 --features 16 -k 64 -o big.h5
  dkm generate --rows 500 --features 2 -k 3 --outliers 0.02 -o small.csv
  dkm generate --rows 3e6 -k 8 --sites 3 -o sites"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "generate", "write a synthetic mixture with classes", EXAMPLES)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="OUT", help="a .h5, .csv or .parquet file; or a folder")
    add("--rows", type=options.count, default=100_000, metavar="N", help="(default: %(default)s)")
    add("-d", "--features", type=options.count, default=16, metavar="N", help="(default: %(default)s)")
    add("-k", "--clusters", type=options.count, default=8, metavar="K", help="(default: %(default)s)")
    add("--spread", type=float, default=1.0, metavar="X", help="a cluster's standard deviation (default: 1)")
    add(
        "--imbalance", type=float, default=1.0, metavar="X", help="largest cluster over smallest (default: 1)"
    )
    add("--outliers", type=float, default=0.0, metavar="X", help="share of far, scattered rows (default: 0)")
    add("--dtype", choices=("float32", "float64"), default="float32", help="(default: %(default)s)")
    add("--sites", type=options.count, metavar="N", help="write OUT/site0.h5, OUT/site1.h5, ...")
    options.add_writing_of_data(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    return launch.run(args, argv, functools.partial(_job, args))


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dkm.cli.progress import Progress
    from dkm.io.mixture import Mixture
    from dkm.io.paths import HDF5_SUFFIXES, PARQUET_SUFFIXES

    options.require_one_process(comm.size, "generate")
    mixture = Mixture(
        args.clusters, args.features, args.spread, args.imbalance, args.outliers, args.seed, args.dtype
    )
    suffix = Path(args.output).suffix.lower()
    with Progress(comm, args.quiet, "writing") as progress:
        if args.sites or suffix in HDF5_SUFFIXES:
            _write_hdf5(mixture, args, progress)
        elif suffix in (".csv", *PARQUET_SUFFIXES):
            _write_frames(mixture, args, progress)
        else:
            raise InputError(f"-o {args.output} must end in .h5, .csv or .parquet; a folder needs --sites")
    written = f"{text.counted(args.rows, 'row')} of {text.counted(args.features, 'feature')}"
    inputs = str(Path(args.output, "site{rank}.h5")) if args.sites else args.output
    print(text.facts([("Wrote", f"{written} to {args.output}")]))
    print(text.next_fit(inputs, "-k", args.clusters, "--class-column", "class", ranks=args.sites))


def _names(mixture: Mixture) -> tuple[str, ...]:
    return tuple(f"x{position + 1}" for position in range(mixture.features))


def _write_hdf5(mixture: Mixture, args: argparse.Namespace, progress: Progress) -> None:
    import numpy as np

    from dkm.io import sites, splitting

    destination = sites.Destination.of(Path(args.output), args.sites, args.replace)
    edges = splitting.even_edges(args.rows, len(destination.paths))

    def pieces() -> sites.Pieces:
        for start, values, classes in mixture.draw(args.rows):
            progress.tick("writing", start, args.rows)
            site_of_row = splitting.site_at(start + np.arange(len(values)), edges)
            yield site_of_row, {"data": values, "class": classes}

    columns = {"data": np.empty((0, mixture.features), mixture.dtype), "class": np.empty(0, np.int32)}
    layout = sites.Layout(columns, _names(mixture), attributes={"centers": mixture.centres})
    destination.write(np.diff(edges).tolist(), layout, pieces())


def _write_frames(mixture: Mixture, args: argparse.Namespace, progress: Progress) -> None:
    import numpy as np

    from dkm.io import atomic, frames, sites

    # Classes are words here, so that a fit without --class-column never takes them for a feature.
    class_names = np.array([*(f"c{number}" for number in range(mixture.k)), "outlier"], bytes)

    def blocks() -> Iterator[Columns]:
        for start, values, classes in mixture.draw(args.rows):
            progress.tick("writing", start, args.rows)
            yield dict(zip(_names(mixture), values.T, strict=True)) | {"class": class_names[classes]}

    path = Path(args.output)
    if path.exists() and not args.replace:
        raise sites.in_the_way(path)
    atomic.check_writable(path, 3 * args.rows * mixture.features)
    layout = {name: np.empty(0, mixture.dtype) for name in _names(mixture)} | {"class": class_names[:0]}
    with atomic.replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            frames.write_csv(draft, layout, blocks())
        else:
            frames.write_parquet(draft, layout, blocks(), sites.FORMAT)
