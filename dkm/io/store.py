"""Dataclasses and runs of rows in HDF5, in forms that h5py alone can read."""

import dataclasses
import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from dkm.io.atomic import StrPath
from dkm.io.output import Columns

T = TypeVar("T")


class _Forbearing(io.FileIO):
    """HDF5 can crash after a failed write, as on a full disk. This file keeps the failure to itself."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        with self._noting_failure():
            while rest:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error


class Appender:
    """Room for a dataset of the type and row shape of `like`. The caller links `dataset` to a name.

    Rows are written straight to their place once HDF5 has closed the file, so any number can be in progress.
    """

    def __init__(self, file: h5py.File, draft: Path, rows: int, like: np.ndarray) -> None:
        settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        # Tracking their order lifts HDF5's limit of 64 kB on attributes, such as the columns' names.
        self.dataset = file.create_dataset(
            None, (rows, *like.shape[1:]), like.dtype, dcpl=settings, fill_time="never", track_order=True
        )
        self._draft, self._dtype, self._offset = draft, like.dtype, self.dataset.id.get_offset()

    def append(self, run: np.ndarray) -> None:
        if run.size:
            with self._draft.open("r+b") as file:
                file.seek(self._offset)
                self._offset += file.write(np.ascontiguousarray(run, self._dtype).view(np.uint8).data)


@contextmanager
def create(draft: Path) -> Iterator[h5py.File]:
    with _Forbearing(draft, "r+") as raw:
        try:
            # Aligned rows can be mapped into memory as they lie.
            with h5py.File(raw, "w", alignment_threshold=4096, alignment_interval=64) as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure


@contextmanager
def create_with_rows(
    draft: Path, layout: Columns, rows: int, blocks: Iterable[Columns]
) -> Iterator[h5py.File]:
    """A file with a dataset for each column of `layout`, which `blocks` fill at the end."""
    with create(draft) as file:
        writers = {name: Appender(file, draft, rows, like) for name, like in layout.items()}
        file.update({name: writer.dataset for name, writer in writers.items()})
        yield file
    for block in blocks:
        for name, run in block.items():
            writers[name].append(run)


@contextmanager
def opened(path: StrPath) -> Iterator[h5py.File]:
    """HDF5's own way to open a file locks it, which fails on some mounts or if a notebook has it open."""
    with open(path, "rb") as raw, h5py.File(raw, "r") as file:
        yield file


def mark(path: Path) -> str | None:
    """What dkm wrote this file as, if it wrote it."""
    try:
        with opened(path) as file:
            return str(file.attrs["format"])
    except (OSError, KeyError, OverflowError, RuntimeError, ValueError):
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


def text(strings: Iterable[str]) -> np.ndarray:
    return np.array([_storable(string) for string in strings], h5py.string_dtype())


def _storable(string: str) -> str:
    # HDF5 takes neither NUL nor the surrogates by which Python keeps a path that is not UTF-8.
    return string.encode(errors="backslashreplace").decode().replace("\0", "\\0")
