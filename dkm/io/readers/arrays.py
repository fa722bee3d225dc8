"""Tables of typed arrays, as HDF5, NumPy and Parquet hold them."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from dkm.io.readers.source import Column, Extent, Extras, Part, Request, check_complete, reading

Fetch = Callable[[int], np.ndarray]  # one field's values for the rows of a part


class Field(NamedTuple):
    """An array with an entry a row. An entry that is itself an array is flattened into several columns."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...] = ()  # of one entry
    aside: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.shape)


def members(dtype: np.dtype, shape: tuple[int, ...]) -> list[Field]:
    """The fields of an array of records."""
    return [Field(name, dtype[name].base, shape + dtype[name].shape) for name in dtype.names or ()]


@lru_cache(maxsize=16)  # thousands of like files share one tuple
def columns(fields: tuple[Field, ...], names: tuple[str, ...] = ()) -> tuple[Column, ...]:
    """`names` are for the first field's columns."""
    found: list[Column] = []
    for field in fields:
        numeric = field.dtype.kind in "biuf"
        for index in range(field.width):
            if len(found) < len(names):
                name = names[index]
            else:
                name = f"{field.name}[{index + 1}]" if field.name and field.width > 1 else field.name
            dtype = field.dtype if numeric else None
            found.append(Column(name, dtype, int(numeric), int(not numeric), aside=field.aside))
    return tuple(found)


class Picker:
    """Takes a request's columns out of the fields."""

    def __init__(self, fields: Sequence[Field], request: Request) -> None:
        self._request = request
        self._homes = [(home, index) for home, field in enumerate(fields) for index in range(field.width)]
        # Neighbouring columns are copied together: (field, its first column, first feature, count).
        self._runs: list[list[int]] = []
        for feature, column in enumerate(request.features):
            home, index = self._homes[column]
            last = self._runs[-1] if self._runs else None
            if last and last[0] == home and last[1] + last[3] == index:
                last[3] += 1
            else:
                self._runs.append([home, index, feature, 1])

    @property
    def fields(self) -> list[int]:
        """Those that the request touches."""
        wanted = (*self._request.features, *self._request[1:])
        return sorted({self._homes[column][0] for column in wanted if column is not None})

    def read(
        self, fetch: Fetch, out: np.ndarray, direct: Callable[[np.ndarray], bool] | None = None
    ) -> Extras:
        """`direct` may fill `out` with the whole first field, without a copy, and says whether it did."""
        matrix = cache(lambda home: fetch(home).reshape(len(out), -1))
        if not (direct and self._runs == [[0, 0, 0, out.shape[1]]] and direct(out)):
            for home, index, feature, count in self._runs:
                out[:, feature : feature + count] = matrix(home)[:, index : index + count]
        homes = (None if column is None else self._homes[column] for column in self._request[1:])
        return Extras(*(home and matrix(home[0])[:, home[1]].copy() for home in homes))


def parts(rows: range, step: int, read: Callable[[slice, np.ndarray], Extras]) -> Iterator[Part]:
    """Cut at multiples of `step`, so that a step of whole chunks splits none."""
    for edge in range(rows.start - rows.start % step, rows.stop, step):
        span = slice(max(edge, rows.start), min(edge + step, rows.stop))
        yield Part(span.stop - span.start, partial(read, span), partial(place, span.start))


def place(first: int, row: int) -> str:
    return f"row {first + row + 1}"


def read_extent(extent: Extent, first: int, out: np.ndarray) -> bool:
    """Read rows straight into place, outside any library's lock, if their type and width allow it."""
    if out.dtype != extent.dtype or out.shape[1] != extent.width:
        return False
    with reading(extent.path), open(extent.path, "rb") as file:
        file.seek(extent.offset + first * out[0].nbytes, os.SEEK_SET)
        check_complete(extent.path, file.readinto(out.data), out.nbytes)
    return True
