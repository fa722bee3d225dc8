"""dkm report: one page of plots about a stored result."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from dkm.cli import launch, options, text
from dkm.errors import InputError

if TYPE_CHECKING:
    from dkm.cli.progress import Progress
    from dkm.comm import Comm
    from dkm.io.result import Result
    from dkm.report.scene import Sample, Sites

EXAMPLES = """\
  dkm report run.h5 -o report.html                  from the result alone
  dkm report run.h5 data/wine.csv -o report.html    with a sample of the rows
  dkm report run.h5 'sites/*.h5' -o report.html --plots plots --format svg"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "report", "draw a stored result as one HTML page", EXAMPLES)
    add = parser.add_argument
    add("result", metavar="RESULT", help="a file that dkm fit wrote")
    add("-o", "--output", default="report.html", metavar="PAGE", help="(default: %(default)s)")
    add("--plots", metavar="DIR", help="also write each plot as a file in this folder")
    add("--format", choices=("png", "svg"), help="of those files (default: png)")
    add("--share-rows", action="store_true", help="let a sample of per-site inputs cross the network")
    add("-q", "--quiet", action="store_true", help="show no progress")
    options.add_inputs(parser, missing="as in the fit", nargs="*")
    launch.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    if not args.output.lower().endswith((".html", ".htm")):
        raise InputError(f"-o {args.output} must end in .html. For PNG or SVG files, give --plots DIR")
    if args.format and not args.plots:
        raise InputError("--format is that of the single plots: give --plots DIR too")
    return launch.run(args, argv, functools.partial(_job, args))


def _job(args: argparse.Namespace, comm: Comm, threads: int) -> None:
    from dkm.cli import reading
    from dkm.cli.progress import Progress
    from dkm.report import files

    if comm.rank == 0:
        files.check(Path(args.output).expanduser())
    stored = reading.read_stored(args.result, comm)
    with Progress(comm, args.quiet) as progress:
        sample = _sample(stored, args, comm, threads, progress) if args.inputs else None
        if comm.rank:
            return
        progress.tick("drawing")
        plots, notes = _draw(stored, sample, args)
    print(f"Wrote {args.output}" + (f", and {plots} plots in {args.plots}" if plots else ""), flush=True)
    text.warn(notes)


def _draw(stored: Result, sample: Sample | None, args: argparse.Namespace) -> tuple[int, list[str]]:
    """Write the files. Returns the number of single plots, and warnings."""
    from dkm.cli import summary
    from dkm.report import files, page, plots
    from dkm.report.scene import Scene

    scene = Scene(stored, tuple(map(text.plain, stored.feature_names)), _sites(stored, args.result), sample)
    figures, kind, notes = plots.draw(scene), args.format or "png", []
    about = list(summary.about_clusters(stored))
    wording = page.Wording(
        Path(args.result).name, summary.facts(stored), about, summary.coordinates, text.plain
    )
    contents = {Path(args.output).expanduser(): page.render(scene, figures, wording).encode()}
    folder = Path(args.plots).expanduser() if args.plots else None
    if folder:
        contents |= {folder / f"{name}.{kind}": files.image(figure, kind) for name, figure in figures.items()}
        if kind == "png" and (names := files.undrawable(scene.features)):
            notes.append(f"the font of the PNG files cannot draw {text.listed(names, 3)}. --format svg can")
    files.write(contents, folder)
    return len(contents) - 1, notes


def _sample(stored: Result, args: argparse.Namespace, comm: Comm, threads: int, progress: Progress) -> Sample:
    from dkm.cli import reading
    from dkm.report.scene import Sample

    if comm.size == 1 and stored.run:
        # One process that can see all the sites' files may read them all.
        sites = list(enumerate(stored.run.hosts))
        named = (
            path.replace("{rank}", str(rank)).replace("{host}", host)
            for rank, host in sites
            for path in args.inputs
        )
        args.inputs = list(dict.fromkeys(named))
    progress.announce_compiling()
    table = reading.read_like(stored, args, comm, threads, progress)
    if table.per_site and comm.size > 1 and not args.share_rows:
        raise InputError(
            "the page would hold rows of every site: allow that with --share-rows, or name no inputs"
        )
    return Sample.of(table, stored, comm, threads)


def _sites(stored: Result, path: str) -> Sites | None:
    """The ranks of the fit, or if there was only one, its input files."""
    from dkm.io import paths, result
    from dkm.report.scene import Sites

    run, inputs = stored.run, stored.inputs
    if run and len(run.hosts) > 1:
        several = len(set(run.hosts)) > 1
        names = [f"site {rank}" + (f" ({host})" if several else "") for rank, host in enumerate(run.hosts)]
        return Sites(tuple(map(text.plain, names)), run.ranges, run.sizes)
    if inputs and len(inputs.paths) > 1:
        names = [Path(name).name for name in inputs.paths]
        sizes = result.sizes_by_input(paths.at_site(path, 0), inputs.ranges, len(stored.fit.sizes))
        distinct = names if len(set(names)) == len(names) else inputs.paths
        return Sites(tuple(map(text.plain, distinct)), inputs.ranges, sizes)
    return None
