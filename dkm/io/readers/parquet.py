"""Parquet files. A column of equally long lists, such as embeddings, is flattened."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from dkm.errors import InputError
from dkm.io.readers import arrays
from dkm.io.readers.arrays import Field
from dkm.io.readers.source import Part, Request, Source, check_complete, reading
from dkm.io.table import Selection

_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_WINDOW = 3  # parts decoded at a time; Polars would otherwise read far ahead of the memory budget


def survey(path: str, selection: Selection, threads: int) -> Source:
    with reading(path, *_FAULTS):
        table = _scan(path)
        rows = table.select(pl.len()).collect().item()
        schema = table.collect_schema()
        # Only for integers do gaps matter here: they need a type that has NaN.
        whole = [name for name, dtype in schema.items() if dtype.is_integer() or dtype == pl.Boolean]
        gaps = table.select(pl.selectors.by_name(whole).null_count()).collect()
        fields = tuple(
            _field(table, name, dtype, name in whole and gaps[name][0] > 0) for name, dtype in schema.items()
        )
    return Source(path, rows, arrays.columns(fields), partial(_parts, path, fields), parsed=True)


def _scan(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, low_memory=True)


def _field(table: pl.LazyFrame, name: str, dtype: pl.DataType, gaps: bool) -> Field:
    shape: tuple[int, ...] = ()
    if isinstance(dtype, pl.Array | pl.List) and dtype.inner.is_numeric():
        first = table.select(pl.selectors.by_name(name)).drop_nulls().head(1).collect().to_series()
        dtype, shape, gaps = pl.Series(dtype=dtype.inner).dtype, (len(first[0]) if len(first) else 0,), True
    if dtype.is_decimal():
        return Field(name, np.dtype(np.float64), shape)
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        return Field(name, np.dtype(object))
    stored = pl.Series(dtype=dtype).to_numpy().dtype
    return Field(name, np.result_type(stored, np.float32) if gaps else stored, shape)


def _parts(path: str, fields: tuple[Field, ...], rows: range, request: Request, step: int) -> Iterator[Part]:
    picker = arrays.Picker(fields, request)
    table = _scan(path).select(pl.nth(picker.fields))
    for first in range(rows.start, rows.stop, step * _WINDOW):
        count = min(step * _WINDOW, rows.stop - first)
        with reading(path, *_FAULTS):
            window = table.slice(first, count).collect()
        check_complete(path, len(window), count)
        for start in range(0, count, step):
            frame = window.slice(start, step)
            fetch = partial(_values, path, fields, frame)
            yield Part(len(frame), partial(picker.read, fetch), partial(arrays.place, first + start))


def _values(path: str, fields: tuple[Field, ...], frame: pl.DataFrame, home: int) -> np.ndarray:
    field = fields[home]
    series = frame.get_column(field.name)
    if field.dtype == object:
        return np.array(["" if cell is None else str(cell) for cell in series], object)
    if field.shape:
        try:
            return series.cast(pl.Array(pl.Float64, field.width)).to_numpy()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path}: the lists in {field.name!r} differ in length; --exclude it") from error
    exact = series.dtype.is_integer() and series.has_nulls()  # long ids beside a gap keep their digits
    if exact:
        return np.array([np.nan if cell is None else cell for cell in series], object)
    return (
        series.cast(pl.Float64) if field.dtype.kind == "f" and not series.dtype.is_float() else series
    ).to_numpy()
