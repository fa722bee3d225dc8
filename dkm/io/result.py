"""The result file, as docs/result-file.md describes it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

import dkm
from dkm.choice import Sweep
from dkm.errors import InputError
from dkm.io import atomic, rows, store
from dkm.io.output import Columns, Output, check_replaceable
from dkm.io.table import Table
from dkm.model import Fit, Model
from dkm.normalize import Normalization
from dkm.params import Params

FORMAT = "dkm result"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Inputs:
    """What was read, and how."""

    paths: tuple[str, ...]
    ranges: np.ndarray  # a [start, stop) of input rows for each path
    skipped: int
    per_site: bool
    missing: str
    ignored: tuple[str, ...]  # columns that are no features
    ignored_because: tuple[str, ...]
    fill: np.ndarray | None = None
    dataset: str | None = None
    class_column: str | None = None
    id_column: str | None = None
    weight_column: str | None = None


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    table: np.ndarray  # rows by class and cluster


@dataclass(frozen=True)
class Medoids:
    rows: np.ndarray  # input rows, counted from 0
    ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """Who did the work. Every tuple and array has one entry a rank."""

    seconds: float
    hosts: tuple[str, ...]
    threads: np.ndarray
    ranges: np.ndarray  # the [start, stop) of its input rows
    sizes: np.ndarray  # its rows in each cluster
    bytes_sent: np.ndarray
    seconds_reading: np.ndarray
    seconds_computing: np.ndarray
    seconds_waiting: np.ndarray


@dataclass(frozen=True)
class Result:
    """A fit, with what the command line knows about it besides."""

    fit: Fit
    features: tuple[str, ...] = ()  # none for an array without column names
    inputs: Inputs | None = None
    classes: Classes | None = None
    medoids: Medoids | None = None
    run: Run | None = None
    sweep: Sweep | None = None

    @property
    def has_names(self) -> bool:
        """Whether the fitted columns had names of their own."""
        return not all(re.fullmatch(r"column \d+", name) for name in self.features)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The features as the loader names them, also where the fitted array had no names."""
        count = self.fit.model.centres.shape[1]
        return self.features or tuple(f"column {position + 1}" for position in range(count))


_PARTS = {"inputs": Inputs, "classes": Classes, "medoids": Medoids, "run": Run, "sweep": Sweep}
_SPELLING = {"centres": "centers", "working_centres": "working_centers"}  # the file follows scikit-learn


def is_result(path: Path) -> bool:
    return store.mark(path) == FORMAT


def save(result: Result, path: atomic.StrPath) -> None:
    """Store a result with the labels that this process holds."""
    per_row, count = _per_row(result.fit), len(result.fit.labels)
    with atomic.replacing(path) as draft:
        check_replaceable(Path(path), is_result, FORMAT)
        _write(draft, result, count, rows.in_input_order(per_row, rows.all_usable(count)))


def publish(result: Result, table: Table, output: Output, numbered: bool = False) -> str:
    """Store a result with one label an input row, and return its name. Collective.

    With `numbered` it takes the first free name like the output's, and so replaces nothing.
    """
    count, name = output.total(len(table.own_rows)), output.pattern
    blocks = rows.in_input_order(_per_row(result.fit), table.row_blocks(ids=False))
    with output.collect(_narrowed(blocks, len(result.fit.sizes))) as arriving:
        if output.writes and numbered:
            with atomic.draft_for(output.path) as draft:
                _write(draft, result, count, arriving, output.ranks)
                name = next(free for free in default_names() if atomic.claim(draft, free))
        elif output.writes:
            with atomic.replacing(output.path) as draft:
                _write(draft, result, count, arriving, output.ranks)
                check_replaceable(output.path, is_result, FORMAT)  # a fit can take hours
    return output.comm.broadcast(name)


def default_names() -> Iterator[str]:
    yield "result.h5"
    yield from (f"result-{number}.h5" for number in itertools.count(2))


def read(path: atomic.StrPath, labels: bool = True) -> Result:
    """A stored result. Without `labels`, its per-row arrays are left on disk and come back empty."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file. Name a result that dkm fit wrote")
    stranger = InputError(f"{path} is no dkm result. Name a file that dkm fit wrote")
    try:
        if not h5py.is_hdf5(path):
            raise stranger
        with store.opened(path) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise stranger
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}, which needs a newer dkm. Upgrade")
            return _read(file, slice(None if labels else 0))
    except InputError:
        raise
    except (OSError, RuntimeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path} is unreadable or damaged ({error}). Copy it again, or fit again") from error


def sizes_by_input(path: atomic.StrPath, ranges: np.ndarray, k: int) -> np.ndarray:
    """How many rows of each [start, stop) a stored result has in each cluster."""
    sizes, step = np.zeros((len(ranges), k + 1), np.int64), 1 << 22
    with store.opened(path) as file:
        for line, (start, stop) in zip(sizes, ranges, strict=True):
            for first in range(start, stop, step):
                line += np.bincount(file["labels"][first : min(first + step, stop)] + 1, minlength=k + 1)
    return sizes[:, 1:]


def _per_row(fit: Fit) -> Columns:
    return {"labels": fit.labels, **fit.per_row}


def _narrowed(blocks: Iterable[Columns], k: int) -> Iterator[Columns]:
    """On a slow network, sending labels can take as long as the fit."""
    for block in blocks:
        yield block | {"labels": block["labels"].astype(np.min_scalar_type(-k))}


def _write(
    draft: Path, result: Result, count: int, blocks: Iterable[Columns], ranks: list[int] | None = None
) -> None:
    fit = result.fit
    items = store.fields(result) | store.fields(fit) | store.fields(fit.model)
    for name in ("fit", "model", "labels"):
        del items[name]
    items |= {"per_row": tuple(fit.per_row), "sizes": fit.sizes.astype(np.int64)}
    layout = {"labels": np.empty(0, np.int32), **fit.per_row}
    with store.create_with_rows(draft, layout, count, blocks) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, dkm_version=dkm.__version__)
        store.put(file, {_SPELLING.get(name, name): value for name, value in items.items()})
        store.put(file, {"label_ranks": None if ranks is None else np.array(ranks)})


def _read(file: h5py.File, span: slice) -> Result:
    per_row = {name: file[name][span] for name in ("labels", *store.get(file["per_row"]))}
    items = store.scalars(file) | {name: store.get(file[name]) for name in file if name not in per_row}
    items |= {ours: items[theirs] for ours, theirs in _SPELLING.items()}
    items["params"] = store.build(Params, items["params"])
    items["normalization"] = store.build(Normalization, items["normalization"])
    items |= {"model": store.build(Model, items), "labels": per_row.pop("labels"), "per_row": per_row}
    items |= {name: store.build(kind, items[name]) for name, kind in _PARTS.items() if name in items}
    return store.build(Result, items | {"fit": store.build(Fit, items)})
