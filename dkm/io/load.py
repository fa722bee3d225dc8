"""The one route from the user's files to this rank's rows."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dkm.comm import Comm
from dkm.comm.placement import machine
from dkm.errors import InputError
from dkm.io import means
from dkm.io.ahead import ahead
from dkm.io.budget import default_budget
from dkm.io.columns import choose, row_type
from dkm.io.division import divide
from dkm.io.keeping import ResidentStore, Shape, Store, StreamStore, Task, fits
from dkm.io.ledger import Classes, Ledger
from dkm.io.readers.source import Part, listing
from dkm.io.screening import Screen, Screened
from dkm.io.table import Selection, Table
from dkm.journal import SILENT, Journal

MISSING = ("skip", "mean", "error", "keep")
_ROUND_BYTES = 256 << 20  # between two meetings of the ranks, which report progress and failures
_MOST_NOTES = 5


def load(
    inputs: list[str],
    selection: Selection,
    comm: Comm,
    memory: int | None,
    threads: int,
    journal: Journal = SILENT,
) -> Table:
    """Collective. `memory` is each rank's budget in bytes; None means its share of what there is."""
    if selection.missing not in MISSING:
        raise InputError(f"missing must be one of {', '.join(MISSING)}; not {selection.missing!r}")
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))  # or every rank would take every core
    division = divide(inputs, selection, comm, threads)
    total = division.inputs[-1].stop
    if not total:
        raise InputError(f"no rows of data in {listing([source.path for source in division.sources])}")
    choice = choose([source for source in division.sources if source.rows], selection)
    tasks = [Task(share, choice.requests[share.source.columns]) for share in division.shares]

    averaged = selection.missing == "mean"
    weighted, classified = selection.weight_column is not None, selection.class_column is not None
    rows, features = len(division.own_rows), len(choice.features)
    shape = Shape(rows, features, row_type(choice, averaged), 8 * weighted + 4 * classified)
    screen = Screen(choice.features, selection.missing, summing=averaged and selection.fill is None)
    budget = default_budget(comm) if memory is None else memory
    neighbours = comm.allgather(machine()).count(machine())
    store: Store
    if fits(shape, budget):
        store = ResidentStore(shape, threads)
    else:
        store = StreamStore(shape, tasks, screen, budget, threads, neighbours)

    ledger = Ledger(division.own_rows.start, store.release)
    weights = store.zeros((rows,), np.float64) if weighted else None
    classes = Classes(store.zeros((rows,), np.int32)) if classified else None
    gaps, sums = np.zeros(features + 1, np.int64), np.zeros((0, features))
    parts = ahead(_jobs(tasks, screen, store), store.readers, store.readers + 1)
    rounds, done = 1 + division.most_rows * shape.row_bytes // _ROUND_BYTES, 0
    for round_ in range(1, rounds + 1):
        while done < rows * round_ // rounds:
            task, first, part = next(parts)
            if weights is not None:
                weights[store.rows : store.rows + len(part.values)] = part.weights
            if classes is not None and part.classes is not None:
                classes.add(store.rows, part.classes)
            if part.gaps is not None:
                gaps += part.gaps
            if part.sums is not None:
                sums = means.exact_sums(np.vstack((sums, part.sums)))
            store.keep(task, first, part)
            store.release()
            ledger.add(part)
            done += part.rows
        journal.tick("reading", int(comm.sum(np.array([done], np.int64))[0]), total)
    parts.close()

    totals = comm.sum(np.append(gaps, rows - store.rows))
    gaps, skipped = totals[:-1], int(totals[-1])
    _check_enough_is_left(choice.features, gaps, skipped, total, screen.summing)
    fill = selection.fill if averaged else None
    if screen.summing:
        every = comm.gather(sums)
        fill = comm.broadcast(means.means(np.vstack(every), total - gaps[:-1]) if every else None)
    codes, class_names = classes.finish(store.rows, comm, store.release) if classes else (None, ())
    notes = [note for source in division.sources for note in source.notes]
    notes += [f"{source.path} has no rows" for source in division.sources if not source.rows]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES} more such notes on other files"]
    return Table(
        shard=store.finish(None if weights is None else weights[: store.rows], fill),
        features=choice.features,
        ignored=choice.ignored,
        inputs=division.inputs,
        per_site=division.per_site,
        input_rows=total,
        skipped=skipped,
        own_rows=division.own_rows,
        fill=fill,
        classes=codes,
        class_names=class_names,
        id_name=choice.id_name,
        row_blocks=ledger.walk,
        notes=tuple(notes),
    )


def _jobs(
    tasks: list[Task], screen: Screen, store: Store
) -> Iterator[Callable[[], tuple[Task, int, Screened]]]:
    def job(task: Task, first: int, part: Part, room: np.ndarray) -> tuple[Task, int, Screened]:
        return task, first, screen(task.share.source.path, part, room)

    for task in tasks:
        source, rows = task.share
        first = rows.start
        for part in source.parts(rows, task.request, store.part_rows):
            yield partial(job, task, first, part, store.room(part.rows))
            first += part.rows


def _check_enough_is_left(
    features: tuple[str, ...], gaps: np.ndarray, skipped: int, rows: int, averaged: bool
) -> None:
    names = (*features, "the weight")
    if 2 * skipped > rows:
        worst = [f"{names[at]} ({gaps[at]:,})" for at in np.argsort(-gaps, kind="stable") if gaps[at]]
        raise InputError(
            f"{skipped:,} of {rows:,} rows have missing values, in {listing(worst)}. Skipping them would "
            "lose over half of the data: --exclude those columns, or give --missing mean"
        )
    if averaged and (empty := [names[at] for at in np.flatnonzero(gaps == rows)]):
        raise InputError(f"there is no value to take a mean of in {listing(empty)}; use --exclude")
