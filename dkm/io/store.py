"""Dataclasses and runs of rows in HDF5, in forms that h5py alone can read."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from dkm.io.output import Columns

T = TypeVar("T")


@contextmanager
def create(draft: Path) -> Iterator[h5py.File]:
    # Nobody else knows the draft's name, and some cluster mounts refuse locks.
    with h5py.File(draft, "w", locking=False) as file:
        yield file


def mark(path: Path) -> str | None:
    """What dkm wrote this file as, if it wrote it."""
    try:
        with h5py.File(path, locking=False) as file:
            return str(file.attrs["format"])
    except (OSError, KeyError):
        return None


def fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def put(group: h5py.Group, items: Mapping[str, Any]) -> None:
    """Scalars become attributes, arrays and tuples of text datasets, dataclasses and dicts groups."""
    for name, value in items.items():
        if dataclasses.is_dataclass(value):
            put(group.create_group(name), fields(value))
        elif isinstance(value, Mapping):
            put(group.create_group(name), value)
        elif isinstance(value, tuple):
            group[name] = text(value)
        elif isinstance(value, np.ndarray):
            group[name] = text(value) if value.dtype.kind in "OU" else value
        elif value is not None:
            group.attrs[name] = _storable(value) if isinstance(value, str) else value


def get(item: h5py.Group | h5py.Dataset) -> Any:
    """What `put` stored, with a dict for each group."""
    if isinstance(item, h5py.Group):
        return scalars(item) | {name: get(member) for name, member in item.items()}
    return tuple(item.asstr()[()]) if h5py.check_string_dtype(item.dtype) else item[...]


def scalars(group: h5py.Group) -> dict[str, Any]:
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in group.attrs.items()}


def build(kind: type[T], items: Mapping[str, Any]) -> T:
    """A dataclass from stored items. Those that a later dkm added are passed over."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in items.items() if name in known})


class Appender:
    """A dataset of the type and row shape of `like`, filled from the top. The caller links it to a name."""

    def __init__(self, group: h5py.Group, rows: int, like: np.ndarray) -> None:
        dtype = h5py.string_dtype() if like.dtype == object else like.dtype
        # Tracking their order lifts HDF5's limit of 64 kB on attributes, such as the columns' names.
        self.dataset = group.create_dataset(None, (rows, *like.shape[1:]), dtype, track_order=True)
        self._filled = 0

    def append(self, run: np.ndarray) -> None:
        if len(run):
            self.dataset[self._filled : self._filled + len(run)] = text(run) if run.dtype == object else run
            self._filled += len(run)


def put_rows(group: h5py.Group, layout: Columns, rows: int, blocks: Iterable[Columns]) -> None:
    """A dataset for each column of `layout`."""
    writers = {name: Appender(group, rows, like) for name, like in layout.items()}
    for name, writer in writers.items():
        group[name] = writer.dataset
    for block in blocks:
        for name, run in block.items():
            writers[name].append(run)


def text(strings: Iterable[str]) -> np.ndarray:
    return np.array([_storable(string) for string in strings], h5py.string_dtype())


def _storable(string: str) -> str:
    # HDF5 takes neither NUL nor the surrogates by which Python keeps a path that is not UTF-8.
    return string.encode(errors="backslashreplace").decode().replace("\0", "\\0")
