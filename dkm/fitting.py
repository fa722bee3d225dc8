"""The one route from rows to a model."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from dkm import labelling
from dkm.algorithms import lloyd  # noqa: F401  so that all of k-means is compiled at one go
from dkm.algorithms.solution import Solution
from dkm.errors import InputError
from dkm.journal import SILENT, Journal
from dkm.model import Fit, Model
from dkm.params import PRECOMPUTED, Params
from dkm.passes import chance
from dkm.passes.points import Points


def fit(points: Points, params: Params, journal: Journal = SILENT, start: np.ndarray | None = None) -> Fit:
    """The best of `n_init` runs, or one run from a `start` in the working space. Collective."""
    if params.metric == PRECOMPUTED:
        raise InputError("precomputed dissimilarities are no points: pass them to dkm.KMedoids")
    check_count(points, params.k)
    # Imported on demand, so that a first run compiles only the kernels that its method needs.
    name = params.algorithm.replace("-", "_")
    method = getattr(import_module(f"dkm.algorithms.{name}"), name)
    init = params.init if start is None else points.normalization.undo(start[:, : points.local.features])
    run = replace(params, init=init)
    fits = (_finish(points, params, method(points, replace(run, seed=seed), journal)) for seed in seeds(run))
    return min(fits, key=lambda fit: fit.cost)


def seeds(params: Params) -> list[int]:
    """One for each run."""
    runs = params.n_init if isinstance(params.init, str) else 1
    return [params.seed, *(abs(chance.key(params.seed, "run", run)) for run in range(1, runs))]


def check_count(points: Points, k: int) -> None:
    if k > points.count:
        raise InputError(
            f"n_samples={points.count} should be >= n_clusters={k}: "
            f"there are fewer usable rows than clusters, so choose a k of at most {points.count}"
        )


def _finish(points: Points, params: Params, solution: Solution) -> Fit:
    """Number the clusters, and label and measure all rows by the final centres."""
    centres, rows, metric = solution.centres, solution.rows, labelling.for_metric(params.metric)
    assignment = solution.assignment or metric.Assignment(points.local, centres, points.ledger)
    masses, labels = points.masses(assignment.update(centres)), assignment.labels
    assignment = solution.assignment = None  # its memory, before the next labelling's
    unweighted, measures = points.weight_range == (1, 1) and masses.sum() == points.count, None
    # A new order sends rows that tie to another centre, which can change the order again; but always towards
    # the larger cluster, so this ends.
    while isinstance(params.init, str):
        order = _by_falling_size(centres, masses)
        if (order == np.arange(len(order))).all():
            break
        centres, rows = centres[order], None if rows is None else rows[order]
        del labels
        labels = metric.nearest(points.local, centres)
        measures = points.errors(centres, labels)
        masses = (
            measures[1]
            if unweighted
            else points.masses(points.local.totals(points.ledger, labels, len(order)))
        )
    errors, sizes = measures or points.errors(centres, labels)
    working = centres[:, : points.local.features].copy()
    model = Model(params, points.normalization, working, _in_original_units(points, working, rows))
    inertia, history = float(errors.sum()), np.array(solution.history)
    notes = _notes(params, sizes, inertia)
    figures = sizes, errors, inertia, len(history), solution.converged, history
    fit = Fit(model, labels, *figures, notes, extras={} if rows is None else {"medoid_rows": rows})
    return solution.complete(fit) if solution.complete else fit


def _in_original_units(points: Points, working: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """A centre that is a row gets that row's very values."""
    centres = points.normalization.undo(working)
    if rows is not None:
        own = np.flatnonzero(points.holds(rows))
        own = own[np.argsort(rows[own])]
        for clusters, values in points.comm.allgather((own, points.local.pick(rows[own] - points.first)[0])):
            centres[clusters] = values
    return centres


def _by_falling_size(centres: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Ties go by centre."""
    if len(np.unique(masses)) == len(masses):
        return np.argsort(-masses)
    lines = np.column_stack([-masses, centres])
    return np.argsort(lines.view([("", np.float64)] * lines.shape[1]).ravel(), kind="stable")


def _notes(params: Params, sizes: np.ndarray, inertia: float) -> tuple[str, ...]:
    notes, used = [], np.count_nonzero(sizes)
    if used < params.k and inertia == 0:
        notes.append(
            f"only {used} {'row is' if used == 1 else 'rows are'} distinct, "
            f"so not all {params.k} clusters are in use"
        )
    elif used < params.k:
        notes.append(f"only {used} of the {params.k} clusters have rows")
    return tuple(notes)
