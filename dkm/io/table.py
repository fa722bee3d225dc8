"""What to read from the inputs, and what was read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dkm.shard import Shard


@dataclass(frozen=True)
class Selection:
    """A column is given by its name, or by its position counted from 1."""

    dataset: str | None = None  # a path inside an HDF5 file, or a workbook's sheet
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    class_column: str | None = None
    id_column: str | None = None
    weight_column: str | None = None
    missing: str = "skip"  # or "mean" or "error"; "keep" leaves NaN in rows that are only to be copied
    features: tuple[str, ...] = ()  # a stored model's `Table.features`: read these, in this order
    ignored: dict[str, str] = field(default_factory=dict)  # and its `Table.ignored`
    fill: np.ndarray | None = None  # a stored model's `Table.fill`, used instead of the inputs' own means
    fitted_dataset: str | None = None  # a stored model's `dataset`: the default in a file that has it
    fitted_id: str | None = None  # and its `Table.id_name`


class InputRange(NamedTuple):
    """The global input rows that one file holds."""

    path: str
    start: int
    stop: int


class RowBlock(NamedTuple):
    """A run of this rank's input rows, skipped ones included."""

    start: int  # the global number of the first input row
    span: slice  # the shard's rows that are the usable ones among these
    usable: np.ndarray  # bool, one an input row
    ids: np.ndarray | None  # an object array of str, one an input row; "" where the cell was empty


@dataclass(frozen=True)
class Table:
    """`shard`, `own_rows`, `classes` and `row_blocks` are this rank's. The rest is the same on every rank."""

    shard: Shard  # usable rows only, all finite
    features: tuple[str, ...]  # columns without a name are called "column 1", "column 2", ...
    ignored: dict[str, str]  # each column that is no feature, with the reason
    inputs: tuple[InputRange, ...]
    per_site: bool
    input_rows: int  # skipped rows included
    skipped: int
    own_rows: range  # global input rows; ranks hold consecutive runs in rank order
    fill: np.ndarray | None  # under missing="mean", each feature's mean
    classes: np.ndarray | None  # int32 index into class_names, one a shard row; -1 where the cell was empty
    class_names: tuple[str, ...]
    id_name: str | None  # the column that `RowBlock.ids` come from
    row_blocks: Callable[
        ..., Iterator[RowBlock]
    ]  # walks `own_rows` in order, faster with ids=False; no collective
    notes: tuple[str, ...] = ()  # warnings for the user, such as a totals row that was left out
