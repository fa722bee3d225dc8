"""CLARA (Kaufman & Rousseeuw 1990): PAM on samples, each set of medoids scored on all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from dkm import labelling
from dkm.algorithms.pam import on_all_rows
from dkm.algorithms.solution import Solution
from dkm.journal import SILENT, Journal
from dkm.medoids import distributed as medoids
from dkm.params import Params
from dkm.passes import chance
from dkm.passes.local import pad
from dkm.passes.points import Points
from dkm.search.starts import require_sharing

_UNLIMITED = 2**62


def clara(points: Points, params: Params, journal: Journal) -> Solution:
    require_sharing(points, "clara")
    k, stage = params.k, f"clara {params.k} {params.seed}"
    samples, size = (5, 40 + 2 * k) if params.as_published else (3, max(4096, min(200 * k, 20_000), 4 * k))
    if points.count <= (size if params.as_published else 1.25 * size):  # one PAM on all is then no slower
        return on_all_rows(points, params, journal)

    best = journal.recall(stage) or {"history": np.empty(0), "rows": np.empty(0, np.int64)}
    distances, assignment = points.local.shard.per_row(np.float64), None

    def score(centres: np.ndarray) -> float:
        nonlocal assignment
        module = labelling.for_metric(params.metric)
        assignment = assignment or module.Assignment(points.local, centres, points.ledger)
        assignment.update(centres)
        return medoids.cost(points, centres, assignment.labels, params.metric, distances)

    cost = score(pad(best["latest"])) if "latest" in best else 0.0
    for number in range(len(best["history"]), min(samples, params.max_iter)):
        key = abs(chance.key(params.seed, "sample", number))
        if params.as_published:
            sample, start = medoids.plain_sample(points, size, key, best["rows"]), None
        else:
            sample, start = (
                medoids.telling_sample(points, size, key, best["rows"], distances, cost),
                best.get("centres"),
            )
        centres, found = medoids.choose(
            points, sample, replace(params, seed=key, max_iter=_UNLIMITED), SILENT, start
        )
        cost, least = score(centres), best["history"].min(initial=np.inf)
        if cost < least:
            best = best | {"centres": centres, "rows": found.medoids}
        best = best | {"history": np.r_[best["history"], min(cost, least)], "latest": centres}
        journal.keep(stage, **best)
        journal.tick("sampling", number + 1, samples)
    history, complete = best["history"].tolist(), partial(medoids.with_cost, points)
    return Solution(
        pad(best["centres"]), history, len(history) == samples, assignment, best["rows"], complete
    )
