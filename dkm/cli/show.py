"""dkm show: the summary of a stored result."""

import argparse

from dkm.cli import options
from dkm.cli.launch import launchers

EXAMPLES = """\
  dkm show result.h5
  dkm show result.h5 --json"""


def add_parser(commands: options.Commands) -> None:
    parser = options.add_command(commands, "show", "print the summary of a stored result", EXAMPLES)
    parser.add_argument("result", metavar="RESULT", help="a file that dkm fit wrote")
    parser.add_argument("--all", action="store_true", help="list every cluster, feature and input")
    options.add_printing(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, argv: list[str]) -> int:
    from dkm.cli import summary
    from dkm.io import result

    launcher = launchers.detect()
    if launcher is None or launcher.rank == 0:
        summary.show(result.read(args.result, labels=False), args.result, args.json, args.all)
    return 0
