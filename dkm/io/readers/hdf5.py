"""HDF5 and netCDF-4 files: a matrix, an array of records, or a group with a dataset for each column."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import NamedTuple

import h5py
import numpy as np

from dkm.errors import InputError
from dkm.io.readers import arrays, virtual
from dkm.io.readers.arrays import Field
from dkm.io.readers.packing import Packing, packing_of
from dkm.io.readers.source import Extent, Extras, Part, Request, Source, listing, reading
from dkm.io.table import Selection

_FAULTS = (RuntimeError, KeyError, ValueError, TypeError)  # h5py maps HDF5's errors onto all of these
_OUTPUTS = ("dkm result", "dkm label file", "dkm checkpoint")
_LEAST_CACHE = 4 << 20
_LARGEST_PLAIN_BAND = 32 << 20  # larger chunks are read in place, unless they have to be unpacked
_NAME_ATTRIBUTES = ("columns", "feature_names", "column_names", "features")


class _Stored(NamedTuple):
    """Where a field lies."""

    dataset: str
    member: str | None = None
    packing: Packing | None = None
    mappings: tuple[virtual.Mapping, ...] = ()


def survey(path: str, selection: Selection, threads: int) -> Source:
    with reading(path, *_FAULTS), _open(path) as file:
        roles = (selection.class_column, selection.id_column or selection.fitted_id, selection.weight_column)
        asked = {_absolute(name): name for name in roles if name and _is_array(file.get(name))}
        fitted = selection.fitted_dataset if (selection.fitted_dataset or "/") in file else None
        table = _table(path, file, selection.dataset or fitted, set(asked))
        first = file[table[0]]
        fields: list[tuple[Field, _Stored]] = []
        for location in table:
            name = "" if first.ndim > 1 else asked.get(location, posixpath.basename(location))
            fields += _fields(path, file[location], location, name)
        sibling = posixpath.join(posixpath.dirname(table[0]), "id")
        if getattr(file.get(sibling), "shape", ()) == (len(first),):
            asked.setdefault(sibling, "id")
        for location, name in asked.items():
            if location not in table:
                fields.append(_beside(path, file[location], location, name, len(first)))
        layout, stored = zip(*fields, strict=True)
        extent = _extent(first) if stored[0] == _Stored(table[0]) else None
        columns = arrays.columns(layout, () if layout[0].name else _names(first, layout[0].width))
        return Source(path, len(first), columns, partial(_parts, path, layout, stored, extent), extent=extent)


def is_result(path: str) -> bool:
    """Whether dkm wrote this file as an output. What is wrong with an unreadable one, its survey says."""
    with suppress(OSError, *_FAULTS), _open(path) as file:
        return str(file.attrs.get("format")) in _OUTPUTS
    return False


def _open(path: str, cache_bytes: int | None = None) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=cache_bytes)  # some mounts refuse locks
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r", rdcc_nbytes=cache_bytes)  # this process has it open already, with locks


def _absolute(location: str) -> str:
    return "/" + location.strip("/")


def _is_array(item: object) -> bool:
    if not isinstance(item, h5py.Dataset) or not item.shape:
        return False
    return b"not a netCDF variable" not in np.bytes_(item.attrs.get("NAME", b"") if item.is_scale else b"")


def _arrays(group: h5py.Group, location: str, parents: tuple[h5py.Group, ...] = ()) -> Iterator[str]:
    for name in group:
        item, inner = group.get(name), posixpath.join(location, name)
        if item is None:
            raise InputError(f"{group.file.filename}: {inner} links to nothing; mend it, or give --dataset")
        if isinstance(item, h5py.Group) and item not in (*parents, group):
            yield from _arrays(item, inner, (*parents, group))
        elif _is_array(item):
            yield inner


def _table(path: str, file: h5py.File, asked: str | None, beside: set[str]) -> list[str]:
    """The datasets that make up the table."""
    location = _absolute(asked or "")
    item = file.get(location)
    if _is_array(item):
        return [location]
    if not isinstance(item, h5py.Group):
        raise InputError(f"{path} has no table {asked}; it has {listing(list(_arrays(file, '/'))) or 'none'}")
    matrices: dict[str, list[str]] = {}
    vectors = defaultdict(list)
    for inner in _arrays(item, location):
        dataset = file[inner]
        if (dataset.ndim > 1 and dataset.dtype.kind in "biuf") or dataset.dtype.kind == "V":
            if inner not in beside:
                matrices[inner] = [inner]
        elif dataset.ndim == 1:
            vectors[posixpath.dirname(inner), len(dataset)].append(inner)
    # Vectors as long as one side of a matrix are its labels or coordinates, and no table of their own.
    sides = {side for inner in matrices for side in file[inner].shape}
    tables = dict(matrices)
    for (group, length), members in vectors.items():
        numeric = [inner for inner in members if file[inner].dtype.kind in "biuf" and inner not in beside]
        if len(numeric) > bool(matrices) and length not in sides:
            if asked and group == location and len(vectors) == 1:
                return members
            tables[" + ".join(numeric[:3]) + (" + ..." if numeric[3:] else "")] = members
    if len(wide := [members for members in tables.values() if len(members) > 1]) == 1 and not matrices:
        return wide[0]
    if not tables:
        raise InputError(f"{path} holds no table of numbers" + (f" in {asked}" if asked else ""))
    if len(tables) > 1:
        shapes = [f"{name} {file[members[0]].shape}" for name, members in tables.items()]
        raise InputError(f"{path} holds several tables: {listing(shapes, 20)}; choose one with --dataset")
    return next(iter(tables.values()))


def _fields(path: str, dataset: h5py.Dataset, location: str, name: str) -> list[tuple[Field, _Stored]]:
    mappings = virtual.check_sources(path, dataset, _open)
    if members := arrays.members(dataset.dtype, dataset.shape[1:]):
        return [(member, _Stored(location, member.name, None, mappings)) for member in members]
    packing = packing_of(dataset)
    dtype = packing.dtype if packing else np.dtype(dataset.dtype.base.str)
    return [
        (
            Field(name, dtype, dataset.shape[1:] + dataset.dtype.shape),
            _Stored(location, None, packing, mappings),
        )
    ]


def _beside(path: str, dataset: h5py.Dataset, location: str, name: str, rows: int) -> tuple[Field, _Stored]:
    if dataset.shape not in ((rows,), (rows, 1)) or dataset.dtype.names:
        raise InputError(f"{path}: {name} has shape {dataset.shape}, not one value for each of {rows} rows")
    ((field, stored),) = _fields(path, dataset, location, name)
    return field._replace(aside=True), stored


def _names(dataset: h5py.Dataset, width: int) -> tuple[str, ...]:
    for attribute in _NAME_ATTRIBUTES:
        names = np.ravel(dataset.attrs.get(attribute, ()))
        if len(names) == width and names.dtype.kind in "OSU":
            return tuple(n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names)
    return ()


def _extent(dataset: h5py.Dataset) -> Extent | None:
    # Without storage the offset is meaningless, and a type of odd precision has the size of another.
    native = dataset.dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    if not native or dataset.external or not dataset.id.get_storage_size() or not dataset.id.get_offset():
        return None
    return Extent(dataset.file.filename, dataset.id.get_offset(), dataset.dtype, math.prod(dataset.shape[1:]))


def _parts(
    path: str,
    fields: tuple[Field, ...],
    stored: tuple[_Stored, ...],
    extent: Extent | None,
    rows: range,
    request: Request,
    step: int,
) -> Iterator[Part]:
    picker = arrays.Picker(fields, request)
    locations = {stored[home].dataset: stored[home].mappings for home in picker.fields}
    with reading(path, *_FAULTS):
        with _open(path) as file:
            band = max(_band_bytes(file[location]) for location in locations)
            packed = any(file[at].id.get_create_plist().get_nfilters() for at in locations)
            height = (file[stored[0].dataset].chunks or (1,))[0]
            if any(_needs_plugins(file[location]) for location in locations):
                import_module("hdf5plugin")
        # A chunk that is taller than a part must stay in the cache, or each part would unpack it again.
        file = _open(path, max(2 * band, _LEAST_CACHE) if packed or band <= _LARGEST_PLAIN_BAND else None)
        # The file closes with the last part that holds these.
        datasets = {location: file[location] for location, mappings in locations.items() if not mappings}

    def read(span: slice, out: np.ndarray) -> Extras:
        @cache
        def entries(location: str) -> np.ndarray:
            if location in datasets:
                return datasets[location][span]
            return virtual.read(path, location, locations[location], span, _open)

        def fetch(home: int) -> np.ndarray:
            location, member, packing, _ = stored[home]
            values = entries(location) if member is None else entries(location)[member]
            return packing.unpack(values) if packing else values

        def direct(out: np.ndarray) -> bool:
            if extent:
                return arrays.read_extent(extent, span.start, out)
            if stored[0] != _Stored(stored[0].dataset) or fields[0].width != out.shape[1]:
                return False
            dataset = datasets[stored[0].dataset]
            if dataset.dtype != out.dtype:
                return False
            dataset.read_direct(out.reshape(-1, *fields[0].shape), span)
            return True

        with reading(path, *_FAULTS):
            return picker.read(fetch, out, direct)

    return arrays.parts(rows, step - step % height or step, read)


def _band_bytes(dataset: h5py.Dataset) -> int:
    """The size of the chunks that one row touches."""
    if not dataset.chunks:
        return 0
    sides = (
        -(-size // chunk) * chunk for size, chunk in zip(dataset.shape[1:], dataset.chunks[1:], strict=True)
    )
    return dataset.chunks[0] * math.prod(sides) * dataset.dtype.itemsize


def _needs_plugins(dataset: h5py.Dataset) -> bool:
    settings = dataset.id.get_create_plist()
    filters = (settings.get_filter(index)[0] for index in range(settings.get_nfilters()))
    return dataset.is_virtual or any(code >= h5py.h5z.FILTER_RESERVED for code in filters)
