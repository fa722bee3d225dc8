"""What `dkm shard` and `dkm generate` write: a matrix, with classes, ids and weights beside it."""

import filecmp
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io import atomic, rows, store
from dkm.io.output import Columns, check_not_inputs, check_replaceable
from dkm.io.table import Table

FORMAT = "dkm data"
MAX_SITES = 100_000
_OPEN_AT_ONCE = 100

# Given the sites now open: runs of rows, with each row's site. Each column comes in row order.
Pieces = Callable[[range], Iterator[tuple[np.ndarray, Columns]]]


@dataclass(frozen=True)
class Layout:
    columns: Columns  # "data", and any of "class", "id" and "weight", each without rows
    features: tuple[str, ...]
    known_as: dict[str, str] = field(default_factory=dict)  # the input's own names for those three
    attributes: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Destination:
    """Data may be a user's only copy. So without `replace`, a file must hold just what it would get."""

    paths: list[Path]
    stale: list[Path]  # of an earlier division among more sites; a glob would mix them with the new ones
    replace: bool

    @classmethod
    def of(cls, target: Path, sites: int | None, replace: bool) -> "Destination":
        """The file `target`, or with `sites` a file for each in that folder."""
        paths, stale = _in_folder(target, sites) if sites else ([target], [])
        atomic.check_writable(paths[0])
        for path in (*paths, *stale):
            check_replaceable(path, lambda found: store.mark(found) == FORMAT, f"{FORMAT} file")
        if stale and not replace:
            raise in_the_way(stale[0])
        return cls(paths, stale, replace)

    def spare(self, inputs: Sequence[str]) -> None:
        check_not_inputs([*self.paths, *self.stale], inputs)

    def write(self, sizes: Sequence[int], layout: Layout, pieces: Pieces) -> None:
        """No file appears before all are complete."""
        paths = self.paths
        kept = [site for site, path in enumerate(paths) if not self.replace and store.mark(path)]
        for site in kept:
            with h5py.File(paths[site], locking=False) as file:
                if file.attrs.get("rows") != sizes[site]:
                    raise in_the_way(paths[site])
        atomic.check_writable(paths[0], sum(sizes) * rows.row_bytes(layout.columns))
        with ExitStack() as stack:
            drafts = [stack.enter_context(atomic.replacing(path)) for path in paths]
            for first in range(0, len(paths), _OPEN_AT_ONCE):
                _fill(range(len(paths))[first : first + _OPEN_AT_ONCE], drafts, sizes, layout, pieces)
            for site in kept:
                if not filecmp.cmp(paths[site], drafts[site], shallow=False):
                    raise in_the_way(paths[site])
        for path in self.stale:
            path.unlink()


def in_the_way(path: Path) -> InputError:
    return InputError(f"{path} exists already. Choose another -o, or give --replace")


def layout_of(table: Table, known_as: dict[str, str | None]) -> Layout:
    first = next(table.shard.blocks())
    columns = {"data": np.empty((0, table.shard.features), first.values.dtype)}
    if table.classes is not None:
        columns["class"] = _class_values(table)[:0]
    if table.id_name:
        columns["id"] = np.empty(0, rows.id_type(table, Comm()))
    if first.weights is not None:
        columns["weight"] = np.empty(0)
    left_out = {"left_out": store.text(table.ignored), "left_out_because": store.text(table.ignored.values())}
    return Layout(columns, table.features, {role: name for role, name in known_as.items() if name}, left_out)


def nameless_left_out(path: str) -> dict[str, str]:
    """The columns that a site's headerless source had besides, which a model must know to read that too."""
    if store.mark(Path(path)) != FORMAT:
        return {}
    with h5py.File(path, locking=False) as file:
        about = file.get("dkm_data", file["data"]).attrs
        pairs = zip(about.get("left_out", ()), about.get("left_out_because", ()), strict=True)
    return {name: reason for name, reason in pairs if re.fullmatch(r"column \d+", name)}


def pieces_of(table: Table, layout: Layout, site_of_row: np.ndarray) -> Iterator[tuple[np.ndarray, Columns]]:
    step = max(1, rows.BLOCK_BYTES // rows.row_bytes(layout.columns))
    class_values = _class_values(table)
    for block in table.shard.blocks():
        for start in range(0, len(block.values), step):
            columns = {"data": block.values[start : start + step]}
            span = slice(block.start + start, block.start + start + len(columns["data"]))
            if block.weights is not None:
                columns["weight"] = block.weights[start : start + step]
            if table.classes is not None:
                columns["class"] = class_values[table.classes[span]]
            yield site_of_row[span], columns
    for run in table.row_blocks():
        if run.ids is not None:
            yield site_of_row[run.span], {"id": run.ids[run.usable].astype(layout.columns["id"].dtype)}


def _class_values(table: Table) -> np.ndarray:
    """What to store for each class code: integers if the input had them, else text, empty for code -1."""
    names = np.array(table.class_names, object)
    if table.classes is not None and table.classes.min() >= 0 and rows.are_integers(names):
        return names.astype(np.int64)
    encoded = np.array([name.encode(errors="backslashreplace") for name in (*names, "")])
    return encoded.astype(h5py.string_dtype(length=encoded.itemsize))


def _in_folder(folder: Path, sites: int) -> tuple[list[Path], list[Path]]:
    if sites > MAX_SITES:
        raise InputError(f"--sites must not exceed {MAX_SITES:,}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        found = {path for path in folder.iterdir() if re.fullmatch(r"site\d+\.h5", path.name)}
    except OSError as error:
        raise InputError(f"cannot use {folder} as a folder: {error.strerror}. Choose another -o") from None
    paths = [folder / f"site{site}.h5" for site in range(sites)]
    return paths, sorted(found - set(paths))


def _fill(sites: range, drafts: list[Path], sizes: Sequence[int], layout: Layout, pieces: Pieces) -> None:
    with ExitStack() as stack:
        writers = [
            _lay_out(stack.enter_context(store.create(drafts[site])), sizes[site], layout) for site in sites
        ]
        for site_of_row, columns in pieces(sites):
            in_order = (site_of_row[:-1] <= site_of_row[1:]).all()
            order = slice(None) if in_order else np.argsort(site_of_row, kind="stable")
            edges = np.searchsorted(site_of_row[order], [*sites, sites.stop])
            for name, column in columns.items():
                for writer, run in zip(writers, np.split(column[order], edges)[1:-1], strict=True):
                    writer[name].append(run)


def _lay_out(file: h5py.File, size: int, layout: Layout) -> dict[str, store.Appender]:
    writers = {name: store.Appender(file, size, like) for name, like in layout.columns.items()}
    file.attrs.update(format=FORMAT, rows=size)
    writers["data"].dataset.attrs.update(columns=store.text(layout.features), **layout.attributes)
    # The input's own names go first, so that they keep their meaning even if one is "weight" or "data".
    for role, name in layout.known_as.items():
        for alias in dict.fromkeys((name, name.removeprefix("column "))):  # a position, too
            if re.fullmatch(r"[^/\0]+", alias) and alias not in file:
                file[alias] = writers[role].dataset
    for role, writer in writers.items():
        if role not in file:
            file[role] = writer.dataset
        elif file[role] != writer.dataset:
            file[f"dkm_{role}"] = writer.dataset
    return writers
