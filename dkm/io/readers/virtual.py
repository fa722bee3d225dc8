"""Virtual datasets. Where HDF5 cannot open a source, it reads the fill value without a word."""

import os
import resource
import threading
from collections.abc import Callable
from typing import NamedTuple

import h5py
import numpy as np
import psutil

from dkm.errors import InputError
from dkm.io.readers.source import reading

Opener = Callable[[str], h5py.File]

_ONE_READER = threading.Lock()  # sources stay open for as long as any thread has the dataset open


class Mapping(NamedTuple):
    """The rows that one source touches, and the files that reading them opens."""

    start: int
    stop: int
    files: int


def check_sources(path: str, dataset: h5py.Dataset, opener: Opener) -> tuple[Mapping, ...]:
    """Nothing for a dataset that is not virtual."""
    if not dataset.is_virtual:
        return ()
    mappings, covered = [], 0
    for source in dataset.virtual_sources():
        lack = f"{path}: the virtual dataset {dataset.name} needs {source.dset_name} in {source.file_name}"
        found, size = _find(source.file_name, dataset.file.filename), source.vspace.get_select_npoints()
        if not found:
            raise InputError(f"{lack}, and that file is missing")
        with reading(found, RecursionError), opener(found) as file:
            inner = file.get(source.dset_name)
            if not isinstance(inner, h5py.Dataset) or inner.size < size:
                raise InputError(f"{lack}, which is missing or too short")
            behind = sum(mapping.files for mapping in check_sources(found, inner, opener))
        if size:
            low, high = source.vspace.get_select_bounds()
            mappings.append(Mapping(low[0], high[0] + 1, 1 + behind))
        covered += size
    if covered < dataset.size and not (dataset.dtype.kind == "f" and np.isnan(dataset.fillvalue)):
        raise InputError(f"{path}: part of the virtual dataset {dataset.name} has no source; map all of it")
    return tuple(mappings)


def _find(name: str, home: str) -> str | None:
    """A source's file, looked for where HDF5 looks."""
    if name == ".":
        return home
    folder = os.path.dirname(os.path.abspath(home))
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder).split(os.pathsep)
    places, relative = ([name], os.path.basename(name)) if os.path.isabs(name) else ([], name)
    places += [os.path.join(prefix, relative) for prefix in (*filter(None, prefixes), folder, "")]
    return next(filter(os.path.exists, places), None)


def read(path: str, location: str, mappings: tuple[Mapping, ...], span: slice, opener: Opener) -> np.ndarray:
    """In runs of rows that need few enough open files."""

    def run(start: int, stop: int) -> np.ndarray:
        files = sum(mapping.files for mapping in mappings if mapping.start < stop and start < mapping.stop)
        if files <= free:
            with opener(path) as file:
                return file[location][start:stop]
        if stop - start == 1:
            raise InputError(f"{path}: a row of {location} needs {files} open files; raise `ulimit -n`")
        middle = (start + stop) // 2
        return np.concatenate((run(start, middle), run(middle, stop)))

    with _ONE_READER:
        free = (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - psutil.Process().num_fds()) // 2
        return run(span.start, span.stop)
