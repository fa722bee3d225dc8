"""Where a fit's result goes, and what can be said against that place before the fit starts."""

import argparse
import dataclasses
import os

from dkm import metrics
from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io import result
from dkm.io.output import Output
from dkm.io.table import Table
from dkm.model import Fit
from dkm.params import Params

_LEAST_RESULT_BYTES = 20_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".npy", ".json", ".html")


def choose(args: argparse.Namespace, comm: Comm) -> Output:
    name = args.output
    if name is None:
        name = comm.broadcast(next(free for free in result.default_names() if not os.path.lexists(free)))
    elif name.lower().endswith(_TABLE_SUFFIXES):
        raise InputError(
            f"a result is an HDF5 file, so -o {name} should end in .h5. "
            "For a table of labels, go on with: dkm predict RESULT INPUT -o labels.csv"
        )
    output = Output(name, comm)
    output.check(result.is_result, result.FORMAT)
    return output


def check_ahead(output: Output, table: Table, params: Params, args: argparse.Namespace) -> None:
    k = params.k if params.k <= table.input_rows else 1  # too large a k has its own, better message
    metrics.check_table_size(len(table.class_names), k)
    read = [entry.path for entry in table.inputs] + ([] if isinstance(params.init, str) else [args.init])
    memberships = k if params.algorithm == "fuzzy" else 0
    model = _LEAST_RESULT_BYTES + 16 * k * len(table.features) if output.writes else 0
    output.check_room(read, model + 4 * len(table.own_rows) * (1 + memberships))


def without_revealing(fit: Fit) -> Fit:
    """A row can be worked out from its memberships, so they stay on its site just as the row does."""
    withheld = [name for name, values in fit.per_row.items() if values.dtype.kind == "f"]
    notes = (
        f"the result has no {name}, as they would reveal the sites' rows. "
        "Put {rank} in -o to keep them on each site, or give --share-rows"
        for name in withheld
    )
    kept = {name: values for name, values in fit.per_row.items() if name not in withheld}
    return dataclasses.replace(fit, per_row=kept, notes=(*fit.notes, *notes))


def publish(finished: result.Result, table: Table, output: Output, args: argparse.Namespace) -> str:
    return result.publish(finished, table, output, numbered=args.output is None)
