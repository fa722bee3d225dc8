"""The fast way through large text: Polars parses what is regular, and declines the rest."""

import numpy as np
import polars as pl

from dkm.io.readers import cells
from dkm.io.readers.dialect import Dialect
from dkm.io.readers.grid import Layout
from dkm.io.readers.source import Extras, Request


def read(data: bytes, dialect: Dialect, layout: Layout, request: Request, out: np.ndarray) -> Extras | None:
    """What `Layout.read` would give, or None if that has to read these rows, or to explain their fault."""
    numeric = {column for column in (*request.features, request.weight) if column is not None}
    plain = {at for at in numeric if layout.spellings[at].decimal == "."}
    data = _regular(data, dialect)
    # Where some cell is "?" or is padded, the numbers are split as text and converted afterwards.
    columns = (
        (_split(data, dialect, plain, len(out)) or _split(data, dialect, set(), len(out))) if data else []
    )
    if len(columns) < len(layout.names) or any((spare != "").any() for spare in columns[len(layout.names) :]):
        return None
    numbers = {at: _numbers(columns[at], layout.spellings[at]) for at in numeric}
    parsed = {at: column for at, column in numbers.items() if column is not None}
    if len(parsed) < len(numbers):
        return None
    if request.features:
        out[:] = pl.DataFrame([parsed[at] for at in request.features]).to_numpy()
    weights = None if request.weight is None else parsed[request.weight].to_numpy()
    return Extras(weights, *(None if at is None else columns[at].to_numpy() for at in request[2:]))


def _regular(data: bytes, dialect: Dialect) -> bytes:
    """As UTF-8 with single separators, or nothing if Polars would split it differently."""
    if dialect.encoding not in ("ascii", "utf-8"):
        data = data.decode(dialect.encoding, "backslashreplace").encode()
    if data.find(b"\n", 0, -1) < 0:  # one row, or rows that end with a bare CR
        data = b"" if b'"' in data else data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b'"' in data:
        padded = (
            dialect.separator == " "
            or b' "' in data.replace(b' ""', b"")
            or b'" ' in data.replace(b'"" ', b"")
        )
        return b"" if padded else data
    if dialect.separator == " ":
        data = data.replace(b"\t", b" ").replace(b"\r\n", b"\n")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
    return data


def _split(data: bytes, dialect: Dialect, floats: set[int], rows: int) -> list[pl.Series]:
    schema = {str(at): pl.Float64 if at in floats else pl.String for at in range(dialect.fields)}
    quote = '"' if b'"' in data else None  # looking out for quotes slows Polars down
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=dialect.separator, quote_char=quote, schema=schema
        )
    except pl.exceptions.PolarsError:
        return []
    columns = frame.get_columns()
    if len(frame) != rows:
        return []
    if columns[-1].has_nulls():  # Polars fills short rows up without a word, so count the separators
        texts = (column for column in columns if column.dtype == pl.String and quote)
        quoted = sum(column.str.count_matches(dialect.separator, literal=True).sum() for column in texts)
        if data.count(dialect.separator.encode()) - quoted != rows * (dialect.fields - 1):
            return []
    return columns


def _numbers(column: pl.Series, spelling: cells.Spelling) -> pl.Series | None:
    if column.dtype == pl.String:
        text = column.str.strip_chars(" ")
        if spelling.decimal != ".":
            if text.str.contains(".", literal=True).any():
                return None
            text = text.str.replace(",", ".", literal=True) if spelling.decimal else text
        column = text.cast(pl.Float64, strict=False)
        if not text.filter(column.is_null()).is_in(cells.MISSING).all():
            return None
    return column
