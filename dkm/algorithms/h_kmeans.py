"""k-means that sets outliers aside and centres each cluster on its most central member (Garg & Jain 2006)."""

from dataclasses import replace
from functools import partial

import numpy as np

from dkm.algorithms.solution import Solution
from dkm.journal import Journal
from dkm.model import Fit
from dkm.params import Params
from dkm.passes.assign import Assignment
from dkm.passes.local import pad, squares_between
from dkm.passes.points import Points
from dkm.search.robust import robust_start
from dkm.search.starts import random_rows, require_sharing, start
from dkm.search.trimming import Trimming


def h_kmeans(points: Points, params: Params, journal: Journal) -> Solution:
    require_sharing(points, "h-kmeans")
    stage = f"h-kmeans {params.k} {params.seed}"
    state = journal.recall(stage)
    centres = pad(state["centres"]) if state else _first_centres(points, params, journal)
    rows = state["rows"] if state else np.full(params.k, -1)
    history: list[float] = state["history"].tolist() if state else []
    trimming = Trimming(points, None if params.as_published else params.trim)
    assignment = Assignment(points.local, centres, points.ledger)
    # Centres move from row to row, so they come to rest exactly. The outliers would inflate a tolerance.
    while len(history) < params.max_iter and history[-1:] != [0]:
        journal.keep(stage, centres=centres, rows=rows, history=np.array(history))
        journal.tick("iterating", len(history), params.max_iter)
        central, found = trimming.central_rows(trimming.means(assignment, centres), rows)
        if empty := (central < 0).nonzero()[0].tolist():
            farthest = -1 if params.as_published else trimming.farthest_kept_row()
            if farthest not in central:
                central[empty[0]], found[empty[0]] = farthest, points.take(np.array([farthest]))[0]
                del empty[0]
            central[empty], found[empty] = rows[empty], centres[empty]
        before, centres, rows = centres, pad(found), central
        history.append(float(squares_between(centres, before).sum()))
    return Solution(
        centres, history, history[-1] == 0, assignment, rows, partial(_complete, points, trimming)
    )


def _first_centres(points: Points, params: Params, journal: Journal) -> np.ndarray:
    if not isinstance(params.init, str) or params.init != "auto":
        return start(points, params, journal)
    if params.as_published:
        return random_rows(points, params.k, params.seed)
    return robust_start(points, params.k, params.trim, params.seed, journal)


def _complete(points: Points, trimming: Trimming, fit: Fit) -> Fit:
    centres, outliers = pad(fit.model.working_centres), points.local.shard.per_row(np.bool_)
    trimming.mark(centres, fit.labels)
    for span, _ in points.local.pieces():
        outliers[span] = trimming.outliers(span)
    cost, count = trimming.cost(centres, fit.labels)
    extras = {"cost": np.array(cost), "outliers": np.array(count)}
    return replace(fit, per_row={"outliers": outliers}, extras=fit.extras | extras)
