"""Runs of rows written as CSV or Parquet, in bounded memory."""

import itertools
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from dkm.io.output import Columns

# A spreadsheet would run a cell that starts like a formula. A signed number is none.
_FORMULA = r"^[\s]*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+\-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+\-]?[0-9]+)?$"


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would otherwise take it for a formula."""
    return f"'{cell}" if re.search(_FORMULA, cell) and not re.search(_NUMBER, cell) else cell


def write_csv(draft: Path, layout: Columns, blocks: Iterable[Columns]) -> None:
    cells = pl.col(pl.String)
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    escaped = pl.when(risky).then("'" + cells).otherwise(cells).name.keep()
    with draft.open("wb") as file:
        file.write(_frame(layout).rename(as_text).write_csv().encode())
        for block in blocks:
            file.write(_frame(block).with_columns(escaped).write_csv(include_header=False).encode())


def write_parquet(draft: Path, layout: Columns, blocks: Iterable[Columns], mark: str) -> None:
    # Polars cannot append to a file, but it joins pieces as a stream.
    with tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder:
        pieces = []
        for number, block in enumerate(itertools.chain([layout], blocks)):
            pieces.append(Path(folder, str(number)))
            _frame(block).write_parquet(pieces[-1], compression="lz4", statistics=False)
        joined = pl.scan_parquet(pieces, glob=False, hive_partitioning=False, low_memory=True)
        joined.sink_parquet(draft, metadata={"format": mark})


def parquet_mark(path: Path) -> str | None:
    """What dkm wrote this file as, if it wrote it."""
    try:
        with path.open("rb") as file:
            return pl.read_parquet_metadata(file).get("format")
    except (OSError, pl.exceptions.PolarsError):
        return None


def _frame(block: Columns) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(name, column.tolist(), pl.Binary).cast(pl.String).replace("", None)
            if column.dtype.kind == "S"
            else pl.Series(name, column, nan_to_null=True)
            for name, column in block.items()
        ]
    )
