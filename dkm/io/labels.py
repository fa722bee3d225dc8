"""The file that `dkm predict` writes: id, cluster and distance, one row an input row."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dkm.errors import InputError
from dkm.io import atomic, rows, store
from dkm.io.output import Columns, Output, check_replaceable
from dkm.io.paths import HDF5_SUFFIXES, PARQUET_SUFFIXES
from dkm.io.table import Table

FORMAT = "dkm label file"
FORMAT_VERSION = 1
_CSV_HEADER = re.compile(rb'(?:(?:"[^"]*")+,|[^,"\n]*,)?cluster,distance\n')


def check(output: Output) -> None:
    if output.path.suffix.lower() not in (".csv", *PARQUET_SUFFIXES, *HDF5_SUFFIXES):
        raise InputError(f"-o {output.pattern} must end in .csv, .parquet or .h5")
    output.check(is_label_file, FORMAT)


def least_bytes(output: Output, count: int) -> int:
    """What so many rows are sure to take on disk."""
    return count * (0 if output.path.suffix.lower() in PARQUET_SUFFIXES else 4)


def is_label_file(path: Path) -> bool:
    if path.suffix.lower() == ".csv":
        with path.open("rb") as file:
            return bool(_CSV_HEADER.match(file.read(4096)))
    if path.suffix.lower() in HDF5_SUFFIXES:
        return store.mark(path) == FORMAT
    from dkm.io import frames

    return frames.parquet_mark(path) == FORMAT


def publish(found: Columns, table: Table, output: Output) -> None:
    """Write arrays that have one value a usable row. Collective."""
    id_column = {}
    if name := table.id_name:
        if output.path.suffix.lower() in HDF5_SUFFIXES:
            name = re.sub(r"[/\0]|^\.$", "_", name)  # these would make a path of it
        name = f"input_{name}" if name.casefold() in (*found, "labels") else name
        id_column[name] = np.empty(0, rows.id_type(table, output.comm))
    layout = id_column | {name: np.empty(0, values.dtype) for name, values in found.items()}
    blocks = rows.in_input_order(found, table.row_blocks(), id_column)
    count = output.total(len(table.own_rows))
    with output.collect(blocks) as arriving:
        if output.writes:
            with atomic.replacing(output.path) as draft:
                _write(draft, output.path.suffix.lower(), layout, count, arriving)
                check_replaceable(output.path, is_label_file, FORMAT)


def _write(draft: Path, suffix: str, layout: Columns, count: int, blocks: Iterable[Columns]) -> None:
    if suffix in HDF5_SUFFIXES:
        with store.create_with_rows(draft, layout, count, blocks) as file:
            file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
            file["labels"] = file["cluster"]  # a second name for it, as in a result
        return
    from dkm.io import frames

    if suffix == ".csv":
        frames.write_csv(draft, layout, blocks)
    else:
        frames.write_parquet(draft, layout, blocks, FORMAT)
