"""k-means on two levels, in one round (Ji Genlin & Ling Xiaohan 2007). A site is a rank."""

from dataclasses import replace

import numpy as np

from dkm.algorithms.lloyd import lloyd
from dkm.algorithms.solution import Solution
from dkm.errors import InputError
from dkm.journal import SILENT, Journal
from dkm.params import Params
from dkm.passes import exact
from dkm.passes.local import pad
from dkm.passes.points import Points


def genlin(points: Points, params: Params, journal: Journal) -> Solution:
    stage = f"genlin {params.k} {params.seed}"
    if params.as_published and params.local_k not in (None, params.k):
        raise InputError("as published, each site of genlin sends k centres: leave out the local k")
    if not (state := journal.recall(stage)):
        sites = points.comm.gather(_first_level(points.alone(), params))
        state = points.comm.broadcast(_second_level(points, sites, params) if points.comm.rank == 0 else {})
        journal.keep(stage, **state)
        journal.tick("clustering the sites", 1, 1)
    return Solution(pad(state["centres"]), state["history"].tolist(), bool(state["converged"]))


def _first_level(site: Points, params: Params) -> tuple[np.ndarray, np.ndarray, bool]:
    """A site's centres, their masses, and whether they settled."""
    features = site.local.features
    if not site.count or not site.mass:
        return np.empty((0, features)), np.empty(0), True
    # Several centres a cluster, but few enough that they are means of rows rather than the rows.
    usual = max(params.k, min(max(4 * params.k, 16), site.count // 3))
    k = min(params.k if params.as_published else params.local_k or usual, site.count)
    init = params.init if isinstance(params.init, str) or k == params.k else "auto"
    solution = lloyd(site, replace(params, k=k, init=init), SILENT)
    assert solution.assignment
    masses = exact.means(solution.assignment.update(solution.centres), site.ledger, solution.centres, 1)[1]
    return solution.centres[masses > 0, :features], masses[masses > 0], solution.converged


def _second_level(points: Points, sites: list[tuple], params: Params) -> dict[str, np.ndarray]:
    centres, masses, settled = zip(*sites, strict=True)
    weights = None if params.as_published else np.concatenate(masses) / max(map(np.sum, masses))
    summary = Points.of_centres(np.concatenate(centres), weights, points)
    if not isinstance(params.init, str):
        params = replace(params, init=points.to_working(params.init)[:, : points.local.features])
    solution = lloyd(summary, params, SILENT)
    return {
        "centres": solution.centres[:, : points.local.features],
        "history": np.array(solution.history),
        "converged": np.array(solution.converged and all(settled)),
    }
