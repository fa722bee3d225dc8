"""From one value a usable row to one value an input row."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from dkm.comm import Comm
from dkm.io.output import Columns
from dkm.io.table import RowBlock, Table

BLOCK_BYTES = 8 << 20


def row_bytes(per_row: Mapping[str, np.ndarray]) -> int:
    return sum(values.dtype.itemsize * math.prod(values.shape[1:]) for values in per_row.values())


def all_usable(rows: int) -> Iterator[RowBlock]:
    """The walk over rows that came without a table."""
    yield RowBlock(0, slice(0, rows), np.broadcast_to(True, rows), None)


def in_input_order(
    per_row: Mapping[str, np.ndarray], walk: Iterator[RowBlock], id_name: str | None = None
) -> Iterator[Columns]:
    """Bounded blocks with a place for every input row. A skipped row gets -1, NaN or False."""
    step = max(1, BLOCK_BYTES // row_bytes(per_row))
    for block in walk:
        first = block.span.start
        for start in range(0, len(block.usable), step):
            usable = block.usable[start : start + step]
            span = slice(first, first + np.count_nonzero(usable))
            first = span.stop
            ids = {id_name: block.ids[start : start + step]} if id_name and block.ids is not None else {}
            yield ids | {name: _spread(values, span, usable) for name, values in per_row.items()}


def id_type(table: Table, comm: Comm) -> np.dtype:
    """Ids that are all plain integers stay integers, so that they join with their source. Collective."""
    own = all(block.ids is not None and are_integers(block.ids) for block in table.row_blocks())
    return np.dtype(np.int64 if all(comm.allgather(own)) else object)


def are_integers(texts: np.ndarray) -> bool:
    """Whether they would come back from int64 letter for letter, which 007 would not."""
    try:
        return list(map(str, texts.astype(np.int64).tolist())) == texts.tolist()
    except (ValueError, OverflowError):
        return False


def _spread(values: np.ndarray, span: slice, usable: np.ndarray) -> np.ndarray:
    if span.stop - span.start == len(usable):
        return np.asarray(values[span])
    blank = {"f": np.nan, "i": -1}.get(values.dtype.kind, 0)
    spread = np.full((len(usable), *values.shape[1:]), blank, values.dtype)
    if span.stop > span.start:
        spread[usable] = values[span]
    return spread
