"""The command line. A command imports what it needs only when it runs, so that --help answers at once."""

import argparse
import atexit
import gc
import io
import sys
from typing import NoReturn

import dkm
from dkm.cli import compare, doctor, fit, generate, launch, predict, report, shard, show, text
from dkm.cli.launch.ending import explain
from dkm.errors import InputError

COMMANDS = (fit, predict, show, compare, report, shard, generate, doctor)

EPILOG = """\
examples:
  dkm fit data/iris.csv -k 3                      on this machine, with all its cores
  dkm fit 'shards/*.h5' -k 50 -n 4 -o run.h5      on four ranks that dkm starts
  dkm fit 'site{rank}.h5' -k 50 --hostfile hosts  each host reads only its own file
  mpirun -n 64 dkm fit big.h5 -k 1000             on a launcher's ranks; srun too
  dkm predict run.h5 new.csv -o labels.csv
  dkm show run.h5
  dkm fit data/wine.csv -k 2..10                  tries each k, and keeps the best
  dkm compare data/wine.csv -k 3                  algorithms by normalizations
  dkm report run.h5 data/wine.csv -o report.html

dkm COMMAND --help lists the options of a command."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dkm",
        description=dkm.__doc__,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"dkm {dkm.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in COMMANDS:
        command.add_parser(commands)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column's name may be in any script
    text.note_terminal()
    atexit.register(gc.freeze)  # or Python would search all of numba for garbage on its way out
    parser = build_parser()
    try:
        args = parser.parse_args(argv)
        if "run" not in args:
            parser.print_help(sys.stderr)
            return InputError.status
        return args.run(args, argv)
    except InputError as error:
        return launch.refuse(error)
    except (Exception, KeyboardInterrupt) as error:
        return explain(error)
