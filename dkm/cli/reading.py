"""From the options to rows: the inputs, and a file of starting centres."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io import paths, result
from dkm.io.budget import default_budget
from dkm.io.load import load
from dkm.io.table import Selection, Table
from dkm.journal import Journal
from dkm.params import STARTS

_ONE_PASS_BYTES = 256 << 20


def read_table(args: argparse.Namespace, comm: Comm, threads: int, journal: Journal) -> Table:
    selection = replace(_selection(args), class_column=args.class_column, weight_column=args.weight_column)
    return load(args.inputs, selection, comm, args.memory, threads, journal)


def one_pass_budget(args: argparse.Namespace, comm: Comm) -> int:
    """Rows that are used once gain nothing from staying in memory. Collective."""
    share = default_budget(comm)
    return args.memory or min(share, _ONE_PASS_BYTES)


def read_stored(path: str, comm: Comm) -> result.Result:
    """A result without its labels. Only rank 0 needs to see the file."""
    stored = comm.broadcast(result.read(paths.at_site(path, 0), labels=False) if comm.rank == 0 else None)
    assert stored is not None
    return stored


def read_like(
    stored: result.Result, args: argparse.Namespace, comm: Comm, threads: int, journal: Journal
) -> Table:
    """New rows, with the features of a stored result and its way with missing values."""
    selection = replace(_selection(args), features=stored.feature_names)
    if fitted := stored.inputs:
        selection = replace(
            selection,
            ignored=dict(zip(fitted.ignored, fitted.ignored_because, strict=True)),
            missing=args.missing or fitted.missing,
            fill=fitted.fill,
            fitted_dataset=fitted.dataset,
            fitted_id=fitted.id_column,
        )
    return load(args.inputs, selection, comm, one_pass_budget(args, comm), threads, journal)


def read_start(init: str, features: tuple[str, ...], comm: Comm) -> str | np.ndarray:
    """What --init says, for `Params.init`. Only rank 0 needs to see the file."""
    if init in STARTS:
        return init
    return comm.broadcast(_centres(Path(init), features) if comm.rank == 0 else init)


def _selection(args: argparse.Namespace) -> Selection:
    return Selection(
        dataset=args.dataset,
        columns=tuple(args.columns),
        exclude=tuple(args.exclude),
        id_column=args.id_column,
        missing=args.missing or Selection.missing,
    )


def _centres(path: Path, features: tuple[str, ...]) -> np.ndarray:
    if not path.exists():
        raise InputError(
            f"--init takes {', '.join(STARTS)} or a file of centres, and there is no file {path}"
        )
    if result.is_result(path):
        return _stored_centres(path, features)
    shard = load([str(path)], Selection(features=features, missing="error"), Comm(), None, 1).shard
    return np.concatenate([block.values.astype(np.float64) for block in shard.blocks()])


def _stored_centres(path: Path, features: tuple[str, ...]) -> np.ndarray:
    earlier = result.read(path, labels=False)
    stored = {name.casefold(): position for position, name in enumerate(earlier.features)}
    if not stored:
        return earlier.fit.model.centres
    if absent := [name for name in features if name.casefold() not in stored]:
        raise InputError(f"{path} has no centres for {', '.join(absent)}. Leave them out with --exclude")
    return earlier.fit.model.centres[:, [stored[name.casefold()] for name in features]]
