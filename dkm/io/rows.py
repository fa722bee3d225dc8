"""From one value a usable row to one value an input row."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import h5py
import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io.output import Columns
from dkm.io.table import RowBlock, Table

BLOCK_BYTES = 8 << 20
MAX_ID_BYTES = 4096
_INTEGER = np.dtype(np.int64)


def row_bytes(per_row: Mapping[str, np.ndarray]) -> int:
    return sum(values.dtype.itemsize * math.prod(values.shape[1:]) for values in per_row.values())


def all_usable(rows: int) -> Iterator[RowBlock]:
    """The walk over rows that came without a table."""
    yield RowBlock(0, slice(0, rows), np.broadcast_to(True, rows), None)


def in_input_order(
    per_row: Mapping[str, np.ndarray], walk: Iterator[RowBlock], id_column: Columns | None = None
) -> Iterator[Columns]:
    """Bounded blocks with a place for every input row. A skipped row gets -1, NaN or False.

    An `id_column` without rows asks for the ids too, under its name and in its type.
    """
    id_column = id_column or {}
    step = max(1, BLOCK_BYTES // row_bytes({**per_row, **id_column}))
    for block in walk:
        first = block.span.start
        for start in range(0, len(block.usable), step):
            run = slice(start, start + step)
            usable = block.usable[run]
            span = slice(first, first + np.count_nonzero(usable))
            first = span.stop
            columns = {name: _spread(values, span, usable) for name, values in per_row.items()}
            if block.ids is not None:
                columns = {
                    name: typed(block.ids[run], like.dtype) for name, like in id_column.items()
                } | columns
            yield columns


def id_type(table: Table, comm: Comm) -> np.dtype:
    """The type that holds the ids of all ranks. Collective."""
    types = {type_for(block.ids) for block in table.row_blocks() if block.ids is not None}
    types = set().union(*comm.allgather(types))
    if types <= {_INTEGER}:
        return _INTEGER
    length = max(len(str(-(2**63))) if dtype == _INTEGER else dtype.itemsize for dtype in types)
    if length > MAX_ID_BYTES:
        raise InputError(
            f"{table.id_name} has an id of {length:,} bytes, and the limit is {MAX_ID_BYTES:,}. "
            "Choose another --id-column"
        )
    return h5py.string_dtype(length=length)


def type_for(texts: np.ndarray) -> np.dtype:
    """Integers stay integers, so that they join with their source; but 007 is text."""
    with suppress(ValueError, OverflowError):
        if list(map(str, texts.astype(_INTEGER).tolist())) == texts.tolist():
            return _INTEGER
    return h5py.string_dtype(length=max(1, *map(len, _encoded(texts))))


def typed(texts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return texts.astype(dtype) if dtype == _INTEGER else np.array(_encoded(texts), dtype)


def _encoded(texts: np.ndarray) -> list[bytes]:
    return [text.encode(errors="backslashreplace") for text in texts.tolist()]


def _spread(values: np.ndarray, span: slice, usable: np.ndarray) -> np.ndarray:
    if span.stop - span.start == len(usable):
        return np.asarray(values[span])
    blank = {"f": np.nan, "i": -1}.get(values.dtype.kind, 0)
    spread = np.full((len(usable), *values.shape[1:]), blank, values.dtype)
    if span.stop > span.start:
        spread[usable] = values[span]
    return spread
