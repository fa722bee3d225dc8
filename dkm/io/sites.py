"""What `dkm shard` and `dkm generate` write: a matrix, with classes, ids and weights beside it."""

import filecmp
import re
from collections.abc import Iterator, Sequence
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

# Runs of rows, with each row's site. Each column comes in row order.
Pieces = Iterator[tuple[np.ndarray, Columns]]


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
            with store.opened(paths[site]) as file:
                if file.attrs.get("rows") != sizes[site]:
                    raise in_the_way(paths[site])
        atomic.check_writable(paths[0], sum(sizes) * rows.row_bytes(layout.columns))
        with ExitStack() as stack:
            drafts = [stack.enter_context(atomic.replacing(path)) for path in paths]
            writers = [_lay_out(draft, size, layout) for draft, size in zip(drafts, sizes, strict=True)]
            for site_of_row, columns in pieces:
                _distribute(site_of_row, columns, writers)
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
    with store.opened(path) as file:
        about = file.get("dkm_data", file["data"]).attrs
        pairs = zip(about.get("left_out", ()), about.get("left_out_because", ()), strict=True)
    return {name: reason for name, reason in pairs if re.fullmatch(r"column \d+", name)}


def pieces_of(table: Table, layout: Layout, site_of_row: np.ndarray) -> Pieces:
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
    for run in table.row_blocks() if table.id_name else ():
        assert run.ids is not None
        ids, their_sites = run.ids[run.usable], site_of_row[run.span]
        for start in range(0, len(ids), step):
            span = slice(start, start + step)
            yield their_sites[span], {"id": rows.typed(ids[span], layout.columns["id"].dtype)}


def _class_values(table: Table) -> np.ndarray:
    """What to store for each class code. The last is for code -1, if a class is unknown."""
    unknown = table.classes is not None and table.classes.min() < 0
    names = np.array([*table.class_names, *[""] * int(unknown)], object)
    return rows.typed(names, rows.type_for(names))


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


def _distribute(site_of_row: np.ndarray, columns: Columns, writers: list[dict[str, store.Appender]]) -> None:
    in_order = (site_of_row[:-1] <= site_of_row[1:]).all()
    order = slice(None) if in_order else np.argsort(site_of_row, kind="stable")
    ordered = site_of_row[order]
    firsts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    for name, column in columns.items():
        for site, run in zip(ordered[[0, *firsts]], np.split(column[order], firsts), strict=True):
            writers[site][name].append(run)


def _lay_out(draft: Path, size: int, layout: Layout) -> dict[str, store.Appender]:
    with store.create(draft) as file:
        writers = {name: store.Appender(file, draft, size, like) for name, like in layout.columns.items()}
        file.attrs.update(format=FORMAT, rows=size)
        writers["data"].dataset.attrs.update(columns=store.text(layout.features), **layout.attributes)
        _link(file, {role: writer.dataset for role, writer in writers.items()}, layout.known_as)
    return writers


def _link(file: h5py.File, datasets: dict[str, h5py.Dataset], known_as: dict[str, str]) -> None:
    # The input's own names go first, so that they keep their meaning even if one is "weight" or "data".
    for role, name in known_as.items():
        for alias in (name, name.removeprefix("column ")):  # a position, too
            if re.fullmatch(r"[^/\0]+", alias) and alias not in file:
                file[alias] = datasets[role]
    for role, dataset in datasets.items():
        if role not in file:
            file[role] = dataset
        elif file[role] != dataset:
            file[f"dkm_{role}"] = dataset
