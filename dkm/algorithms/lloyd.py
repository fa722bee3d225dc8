"""Exact distributed k-means (Dhillon & Modha): from a given start, the centralized result."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dkm.algorithms.solution import Solution
from dkm.journal import Journal
from dkm.params import Params
from dkm.passes.points import Points
from dkm.search.refine import Step, Tolerance, iterate
from dkm.search.starts import start


def lloyd(points: Points, params: Params, journal: Journal) -> Solution:
    return converge(points, params, journal, lambda: start(points, params, journal), partial(iterate, points))


def converge(
    points: Points,
    params: Params,
    journal: Journal,
    first_centres: Callable[[], np.ndarray],
    steps: Callable[[np.ndarray], Iterator[Step]],
) -> Solution:
    """Take steps until the centres have settled. A run can resume from its centres alone."""
    stage, tolerance = f"{params.algorithm} {params.k} {params.seed}", Tolerance(points, params.tol)
    state = journal.recall(stage)
    history: list[float] = state["history"].tolist() if state else []
    for step in steps(state["centres"] if state else first_centres()):
        history.append(float(step.shifts.sum()))
        converged = tolerance.met(history[-1], step.totals)
        if converged or len(history) == params.max_iter:
            break
        journal.keep(stage, centres=step.centres, history=np.array(history))
        journal.tick("iterating", len(history), params.max_iter)
    return Solution(step.centres, history, converged, step.assignment)
