"""Gather over ranks all that a result says besides the fit itself."""

import argparse
import dataclasses
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dkm import metrics
from dkm.cli import text
from dkm.comm import Comm
from dkm.io import sites
from dkm.io.result import Classes, Inputs, Medoids, Result, Run
from dkm.io.table import Table
from dkm.model import Fit


class Stopwatch:
    """Splits this rank's time into reading, waiting for other ranks, and the rest."""

    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._start = time.perf_counter()
        self._waited_before = comm.seconds_waiting
        self.seconds_reading = 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def seconds_waiting(self) -> float:
        return self._comm.seconds_waiting - self._waited_before

    @property
    def seconds_computing(self) -> float:
        return self.seconds - self.seconds_waiting - self.seconds_reading

    @contextmanager
    def reading(self) -> Iterator[None]:
        before = self.seconds_computing
        yield
        self.seconds_reading += self.seconds_computing - before


def record(
    fit: Fit, table: Table, args: argparse.Namespace, comm: Comm, threads: int, watch: Stopwatch
) -> Result:
    """Collective."""
    return Result(
        fit=dataclasses.replace(fit, notes=(*table.notes, *skipped_note(table), *fit.notes)),
        features=table.features,
        inputs=_inputs(table, args, comm),
        classes=classes(fit, table, comm),
        medoids=_medoids(fit, table, comm),
        run=_run(fit, table, comm, threads, watch),
    )


def skipped_note(table: Table) -> tuple[str, ...]:
    if not table.skipped:
        return ()
    return (
        f"skipped {table.skipped:,} of {text.counted(table.input_rows, 'row')} for missing values, "
        "and labelled them -1. --missing mean would fill the gaps instead",
    )


def classes(fit: Fit, table: Table, comm: Comm) -> Classes | None:
    if table.classes is None:
        return None
    runs = ((table.classes[block.span], fit.labels[block.span]) for block in table.row_blocks(ids=False))
    return Classes(table.class_names, metrics.contingency(runs, len(table.class_names), len(fit.sizes), comm))


def _inputs(table: Table, args: argparse.Namespace, comm: Comm) -> Inputs:
    ignored = table.ignored | comm.broadcast(
        {} if comm.rank else sites.nameless_left_out(table.inputs[0].path)
    )
    return Inputs(
        paths=tuple(entry.path for entry in table.inputs),
        ranges=np.array([(entry.start, entry.stop) for entry in table.inputs], np.int64),
        skipped=table.skipped,
        per_site=table.per_site,
        missing=args.missing or "skip",
        ignored=tuple(ignored),
        ignored_because=tuple(ignored.values()),
        fill=table.fill,
        dataset=args.dataset,
        class_column=args.class_column,
        id_column=table.id_name,
        weight_column=args.weight_column,
    )


def _medoids(fit: Fit, table: Table, comm: Comm) -> Medoids | None:
    """A method numbers the usable rows; the user knows input rows and ids."""
    if "medoid_rows" not in fit.extras:
        return None
    own = fit.extras["medoid_rows"] - sum(comm.allgather(table.shard.rows)[: comm.rank])
    found = {}
    for block in table.row_blocks():
        for cluster in np.flatnonzero((block.span.start <= own) & (own < block.span.stop)):
            place = np.flatnonzero(block.usable)[own[cluster] - block.span.start]
            found[cluster] = (block.start + place, "" if block.ids is None else block.ids[place])
    found = {cluster: row for part in comm.allgather(found) for cluster, row in part.items()}
    rows, ids = zip(*(found.get(cluster, (-1, "")) for cluster in np.arange(len(own))), strict=True)
    return Medoids(np.array(rows, np.int64), ids if table.id_name else ())


def _run(fit: Fit, table: Table, comm: Comm, threads: int, watch: Stopwatch) -> Run:
    own = {
        "threads": threads,
        "ranges": (table.own_rows.start, table.own_rows.stop),
        "sizes": count_labels(fit.labels, len(fit.sizes), table) if comm.size > 1 else fit.sizes,
        "bytes_sent": comm.bytes_sent,
        "seconds_reading": watch.seconds_reading,
        "seconds_computing": watch.seconds_computing,
        "seconds_waiting": watch.seconds_waiting,
    }
    hosts, seconds, ranks = zip(*comm.allgather((socket.gethostname(), watch.seconds, own)), strict=True)
    return Run(max(seconds), hosts, **{name: np.array([rank[name] for rank in ranks]) for name in own})


def count_labels(labels: np.ndarray, k: int, table: Table) -> np.ndarray:
    """This rank's rows in each cluster."""
    sizes = np.zeros(k, np.int64)
    for block in table.row_blocks(ids=False):
        sizes += np.bincount(labels[block.span], minlength=k)
    return sizes
