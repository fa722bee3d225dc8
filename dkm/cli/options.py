"""The options that several commands share."""

from __future__ import annotations

import argparse
import dataclasses
import re
from typing import Any, TypeAlias

from dkm.errors import InputError
from dkm.params import ALGORITHMS, METRICS, NORMALIZATIONS, Params

Commands: TypeAlias = "argparse._SubParsersAction[Any]"


def add_command(commands: Commands, name: str, job: str, examples: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=job,
        description=f"{job[0].upper()}{job[1:]}.",
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_inputs(
    parser: argparse.ArgumentParser, missing: str = "skip, and label it -1", nargs: str = "+"
) -> None:
    parser.add_argument(
        "inputs",
        nargs=nargs,
        metavar="INPUT",
        help="files, folders or quoted globs; with {rank} or {host} in a path, each site reads its own",
    )
    add = parser.add_argument_group("reading", "A column is a name, or a position from 1.").add_argument
    listed: dict[str, Any] = {"type": names, "action": "extend", "default": [], "metavar": "A,B"}
    add("--columns", **listed, help="the features (default: every numeric column)")
    add("--exclude", **listed, help="columns that are no features")
    add("--dataset", metavar="PATH", help="the table in an HDF5 file, or a workbook's sheet")
    add("--id-column", metavar="COLUMN", help="the column that identifies rows")
    add(
        "--missing",
        choices=("skip", "mean", "error"),
        help=f"what to do with a row that lacks a value (default: {missing})",
    )
    add(
        "--memory",
        type=byte_count,
        metavar="SIZE",
        help="budget a rank, such as 2G; rows beyond it are streamed",
    )


def add_columns(parser: argparse.ArgumentParser) -> None:
    """The columns that only a fit uses."""
    add = parser.add_argument_group("classes and weights").add_argument
    add("--class-column", metavar="COLUMN", help="known classes, to measure the clusters against")
    add("--weight-column", metavar="COLUMN", help="how much each row counts")


def add_choice_of_method(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("method").add_argument
    add("--algorithm", choices=ALGORITHMS, default=Params.algorithm, help="(default: %(default)s)")
    add("--normalize", choices=NORMALIZATIONS, help="(default: zscore; none with --metric cosine)")


def add_tuning(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tuning")

    def add(option: str, text: str, **details: Any) -> None:
        default = getattr(Params, option.removeprefix("--").replace("-", "_"))
        shown = "" if default is None or default is False else " (default: %(default)s)"
        group.add_argument(option, default=default, help=text + shown, **details)

    add("--metric", "manhattan is for pam and clara", choices=METRICS)
    add("--as-published", "follow the paper's formula to the letter", action="store_true")
    add("--init", "auto, k-means++, random, a file of centres or an earlier result", metavar="START")
    add("--n-init", "starts to try", type=int, metavar="N")
    add("--seed", "the same seed gives the same result", type=int, metavar="N")
    add("--max-iter", "iteration limit", type=int, metavar="N")
    add("--tol", "tolerance, as in scikit-learn; 0 runs until no label changes", type=float, metavar="X")
    add("--local-k", "genlin: centres that each site sends", type=int, metavar="N")
    add("--trim", "h-kmeans: share of rows set aside as outliers", type=float, metavar="X")
    add("--fuzziness", "fuzzy: the exponent m", type=float, metavar="M")
    group.add_argument(
        "--share-rows", action="store_true", help="let rows of per-site inputs cross the network"
    )


def add_printing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of the summary")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def add_writing_of_data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=seed, default=0, metavar="N", help="the same seed gives the same files (default: 0)")
    add("--replace", action="store_true", help="replace what an earlier run wrote there")
    add("-q", "--quiet", action="store_true", help="show no progress")
    parser.set_defaults(ranks=None, hostfile=None, threads=None, timeout=60.0)


def require_one_process(ranks: int, command: str) -> None:
    if ranks > 1:
        raise InputError(f"{command} works in one process. Start it without mpirun or srun")


def params(args: argparse.Namespace, **chosen: Any) -> Params:
    """The parameters that the options give, with `chosen` taking precedence."""
    given = vars(args) | chosen
    if given["normalize"] is None:
        given["normalize"] = "none" if given["metric"] == "cosine" else "zscore"
    return Params(
        **{field.name: given[field.name] for field in dataclasses.fields(Params) if field.name in given}
    )


def names(text: str) -> list[str]:
    found = [name.strip() for name in text.split(",") if name.strip()]
    if not found:
        raise argparse.ArgumentTypeError("name at least one column")
    return found


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(?:([KMGT])I?)?B?", text.strip().upper())
    count = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if count < 1024:
        raise argparse.ArgumentTypeError(f"give a size with its unit, such as 500M or 2G; not {text!r}")
    return count


def count(text: str) -> int:
    """A whole number from 1 up, also as 1e6 or 1_000_000."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if not (number >= 1 and number.is_integer()):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text!r}")
    return int(number)


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number from 0 up, not {text!r}")
    return int(text)
