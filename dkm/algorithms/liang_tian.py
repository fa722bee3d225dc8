"""k-means by averaged centres (Liang & Tian 2010). A site is a rank."""

from collections.abc import Iterator

import numpy as np

from dkm.algorithms.lloyd import converge
from dkm.algorithms.solution import Solution
from dkm.journal import Journal
from dkm.params import Params
from dkm.passes import chance, exact
from dkm.passes.assign import Assignment
from dkm.passes.local import pad, squares_between
from dkm.passes.points import Points
from dkm.search.refine import Step
from dkm.search.starts import random_rows, start

_ROUNDING = 2.0**-50


def liang_tian(points: Points, params: Params, journal: Journal) -> Solution:
    def first_centres() -> np.ndarray:
        if not (params.as_published and isinstance(params.init, str)):
            return start(points, params, journal)
        if not points.local.rows:
            return np.zeros((params.k, points.local.width))
        return random_rows(points.alone(), params.k, chance.key(params.seed, "site", points.first))

    return converge(points, params, journal, first_centres, lambda centres: _steps(points, centres, params))


def _steps(points: Points, centres: np.ndarray, params: Params) -> Iterator[Step]:
    assignment, features = Assignment(points.local, centres, points.ledger), points.local.features
    while True:
        totals = assignment.update(centres)
        means, masses = exact.means(totals, points.ledger, centres, points.local.threads)
        # (sum + old centre) / (count + 1), so that no cluster is empty. The 1 is a row's mean weight.
        one_row = masses.sum() / max(points.local.rows, 1) or np.nan
        own = means + (centres - means) * (one_row / (masses + one_row))[:, None]
        say = np.ones_like(masses) if params.as_published else masses + one_row
        everyone = points.comm.allgather((own[:, :features], say) if masses.any() else None)
        sites, says = map(np.array, zip(*filter(None, everyone), strict=True))
        # Averaged as offsets from the first site, so that centres which agree stay exactly as they are.
        shares = (says / says.sum(axis=0))[..., None]
        averaged = points.as_centres(pad(sites[0] + ((sites - sites[0]) * shares).sum(axis=0)))
        shifts = squares_between(averaged, centres)
        if params.as_published:  # at first the sites' old centres differ
            shifts = points.comm.max(shifts * masses.any())
        # The old centre's pull never quite dies away: a move within rounding is no move.
        shifts[shifts <= _ROUNDING**2 * (averaged * averaged).sum(axis=1)] = 0
        yield Step(averaged, says.sum(axis=0), shifts, assignment, totals)
        centres = averaged
