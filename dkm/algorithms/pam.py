"""Partitioning around medoids (Kaufman & Rousseeuw 1990). Every rank gets all rows."""

from functools import partial

import numpy as np

from dkm.algorithms.solution import Solution
from dkm.errors import InputError
from dkm.journal import Journal
from dkm.medoids import distributed as medoids
from dkm.params import Params
from dkm.passes.points import Points
from dkm.search.starts import require_sharing

MOST_ROWS, MOST_VALUES = 100_000, 100_000_000


def pam(points: Points, params: Params, journal: Journal) -> Solution:
    require_sharing(points, "pam")
    if points.count > MOST_ROWS or points.count * points.local.features > MOST_VALUES:
        raise InputError(
            f"pam compares every row with every other, so it takes at most {MOST_ROWS:,} rows and "
            f"{MOST_VALUES:,} values, not {points.count:,} x {points.local.features:,}: "
            "choose the algorithm clara, which finds medoids at any size"
        )
    return on_all_rows(points, params, journal)


def on_all_rows(points: Points, params: Params, journal: Journal) -> Solution:
    rows = medoids.pool(points, np.arange(points.local.rows))
    centres, (numbers, history, converged) = medoids.choose(points, rows, params, journal)
    return Solution(centres, history, converged, rows=numbers, complete=partial(medoids.with_cost, points))
