"""k-means that sets outliers aside and centres each cluster on its most central member (Garg & Jain 2006)."""

from dataclasses import replace

import numpy as np

from dkm.algorithms.solution import Solution
from dkm.journal import Journal
from dkm.local import pad, squares_between
from dkm.model import Fit
from dkm.params import Params
from dkm.points import Points
from dkm.robust import robust_start
from dkm.starts import random_rows, require_sharing, start
from dkm.trimming import Trimming


def h_kmeans(points: Points, params: Params, journal: Journal) -> Solution:
    require_sharing(points, "h-kmeans")
    stage = f"h-kmeans {params.k} {params.seed}"
    state = journal.recall(stage)
    centres = pad(state["centres"]) if state else _first_centres(points, params, journal)
    rows = state["rows"] if state else np.full(params.k, -1)
    history: list[float] = state["history"].tolist() if state else []
    trimming = Trimming(points, centres, None if params.as_published else params.trim)
    # Centres move from row to row, so they come to rest exactly. The outliers would inflate a tolerance.
    while len(history) < params.max_iter and history[-1:] != [0]:
        journal.keep(stage, centres=centres, rows=rows, history=np.array(history))
        journal.tick("iterating", len(history), params.max_iter)
        central = trimming.central_rows(trimming.means(centres)[0])
        if central.min() < 0 and not params.as_published:
            central[central.argmin()] = _refill(trimming.farthest_kept_row(), central)
        moved, before, centres = (central >= 0) & (central != rows), centres, pad(centres)
        centres[moved], rows = points.take(central[moved]), np.where(moved, central, rows)
        history.append(float(squares_between(centres, before).sum()))

    def complete(fit: Fit) -> Fit:
        final, outliers = pad(fit.model.working_centres), points.local.shard.per_row(np.bool_)
        trimming.mark(final, fit.labels)
        for span, _ in points.local.pieces():
            outliers[span] = trimming.outliers(span)
        cost, count = trimming.cost(final, fit.labels)
        extras = {"cost": np.array(cost), "outliers": np.array(count)}
        return replace(fit, per_row={"outliers": outliers}, extras=fit.extras | extras)

    assignment, converged = trimming.assignment, history[-1] == 0
    del trimming.assignment  # so that renumbering the clusters can free it
    return Solution(centres, history, converged, assignment, rows, complete)


def _first_centres(points: Points, params: Params, journal: Journal) -> np.ndarray:
    if not isinstance(params.init, str) or params.init != "auto":
        return start(points, params, journal)
    if params.as_published:
        return random_rows(points, params.k, params.seed)
    return robust_start(points, params.k, params.trim, params.seed, journal)


def _refill(row: int, taken: np.ndarray) -> int:
    return -1 if row in taken else row
