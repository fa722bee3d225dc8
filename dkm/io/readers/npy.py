"""NumPy's .npy files: a matrix, a vector or an array of records. Never a pickle."""

from collections.abc import Iterator
from functools import partial
from tokenize import TokenError

import numpy as np

from dkm.errors import InputError
from dkm.io.readers import arrays
from dkm.io.readers.arrays import Field
from dkm.io.readers.source import Extent, Extras, Part, Request, Source, reading
from dkm.io.table import Selection


def survey(path: str, selection: Selection, threads: int) -> Source:
    array = _mapped(path)
    if not array.ndim:
        raise InputError(f"{path} holds a single value, not a table")
    fields = tuple(arrays.members(array.dtype, array.shape[1:]) or [Field("", array.dtype, array.shape[1:])])
    plain = array.flags.c_contiguous and not array.dtype.names
    extent = Extent(path, array.offset, array.dtype, fields[0].width) if plain else None
    return Source(
        path, len(array), arrays.columns(fields), partial(_parts, path, fields, extent), extent=extent
    )


def _mapped(path: str) -> np.memmap:
    with reading(path, ValueError, SyntaxError, TokenError):
        try:
            return np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            if "Python objects" in str(error):
                raise InputError(f"{path} holds pickled objects; save it as an array of numbers") from error
            raise


def _parts(
    path: str, fields: tuple[Field, ...], extent: Extent | None, rows: range, request: Request, step: int
) -> Iterator[Part]:
    picker = arrays.Picker(fields, request)

    def read(span: slice, out: np.ndarray) -> Extras:
        def fetch(home: int) -> np.ndarray:
            entries = _mapped(path)[span]  # a map for each part, so that its pages are given back
            return entries[fields[home].name] if entries.dtype.names else entries

        return picker.read(fetch, out, extent and partial(arrays.read_extent, extent, span.start))

    return arrays.parts(rows, step, read)
