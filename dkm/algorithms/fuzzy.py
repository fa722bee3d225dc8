"""Fuzzy c-means (Bezdek 1981): every row pulls on every centre, with its membership to the power m."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dkm.algorithms.lloyd import converge
from dkm.algorithms.solution import Solution
from dkm.journal import Journal
from dkm.kernels import team
from dkm.kernels.fuzzy import add_pulls
from dkm.kernels.moves import find_partners
from dkm.kernels.totals import TALLY, Ledger
from dkm.model import Fit
from dkm.params import Params
from dkm.passes import chance, exact
from dkm.passes.assign import Assignment
from dkm.passes.local import add_up, pad, squares_between
from dkm.passes.memberships import Memberships, batches
from dkm.passes.points import Points
from dkm.search.refine import Step
from dkm.search.starts import start

_FAINT = 2.0**-24  # a mass below this share of the heaviest row has too few digits in the usual ledger
_COLLAPSED = 0.2  # standard deviations of a feature within the clusters


def fuzzy(points: Points, params: Params, journal: Journal) -> Solution:
    def first_centres() -> np.ndarray:
        arbitrary = params.as_published and isinstance(params.init, str) and params.init == "auto"
        return _means_of_random_parts(points, params) if arbitrary else start(points, params, journal)

    solution = converge(points, params, journal, first_centres, partial(_steps, points, params.fuzziness))
    return replace(solution, complete=partial(_complete, points))


def _steps(points: Points, fuzziness: float, centres: np.ndarray) -> Iterator[Step]:
    assignment, whole = Assignment(points.local, centres, points.ledger), points.local.totals(points.ledger)
    usual, finest = _ledger(points, 0), _ledger(points, 1000)
    while True:
        means, masses = points.means(_pulls(points, centres, fuzziness, usual)[0], centres, usual)
        if masses.min() < _FAINT * points.weight_range[1]:
            means, masses = points.means(_pulls(points, centres, fuzziness, finest)[0], centres, finest)
        means = points.as_centres(means)
        yield Step(means, masses, squares_between(means, centres), assignment, whole)
        centres = means


def _ledger(points: Points, more_octaves: int) -> Ledger:
    """The kernel cuts two limbs at a time, and the mass into as many digits of its tally."""
    ledger = replace(points, octaves=points.octaves + more_octaves).ledger
    finer = np.maximum(np.ldexp(ledger.rounders[-1], -exact.digit_bits(points.count)), np.ldexp(1.5, -1020))
    limbs = min(team.round_up(len(ledger.rounders), 2), TALLY - 2)
    return ledger._replace(rounders=np.vstack([ledger.rounders, finer])[:limbs])


def _pulls(
    points: Points, centres: np.ndarray, fuzziness: float, ledger: Ledger
) -> tuple[np.ndarray, np.ndarray]:
    """This rank's totals, and its tally of the objective."""
    local, k = points.local, len(centres)
    shape, ruler = (k + 1, exact.line_length(ledger)), _ruler(points)
    workers = [(team.aligned(shape, np.int64), batch) for batch in batches(local, k, local.rows)]
    for _, rows in local.blocks():
        team.run(add_pulls, (rows, centres, float(fuzziness), ledger, ruler), workers)
    totals = add_up(workers)
    return totals[:k], totals[k, :TALLY]


def _ruler(points: Points) -> np.ndarray:
    return exact.ruler(8 * np.sum(points.reach**2) * points.weight_range[1], points.count)


def _means_of_random_parts(points: Points, params: Params) -> np.ndarray:
    labels, key = points.local.shard.per_row(np.int32), chance.key(params.seed, "partition")
    for span, rows in points.local.pieces():
        labels[span] = chance.uniform(key, len(rows.raw), points.first + span.start) * params.k
    totals = points.local.totals(points.ledger, labels, params.k)
    return points.as_centres(points.means(totals, points.mean.repeat(params.k, axis=0))[0])


def _complete(points: Points, fit: Fit) -> Fit:
    centres, fuzziness = pad(fit.model.working_centres), fit.model.params.fuzziness
    no_limbs = points.ledger._replace(rounders=points.ledger.rounders[:0])
    objective = points.comm.sum(_pulls(points, centres, fuzziness, no_limbs)[1])
    return replace(
        fit,
        per_row={"memberships": Memberships(points.local, centres, fuzziness)},
        extras={"cost": np.array(exact.read_tallies(objective, _ruler(points)))},
        notes=(*fit.notes, *_collapse(points, centres, fit)),
    )


def _collapse(points: Points, centres: np.ndarray, fit: Fit) -> Iterator[str]:
    k, fuzziness = len(centres), fit.model.params.fuzziness
    half_squares = np.full(k, np.inf)
    team.run(find_partners, (centres, np.ones(k), np.zeros(k, np.int64), half_squares), [()])
    variance = fit.inertia / (points.mass * points.local.features)
    if collapsed := np.count_nonzero(2 * half_squares < _COLLAPSED**2 * variance):
        # In d dimensions, centres that share the mean of a round cloud drift apart once m - 1 is below 2 / d.
        cure = 1 + min((fuzziness - 1) / 2, 2 / points.local.features)
        yield (
            f"{collapsed} of the {k} centres have collapsed onto others: a fuzziness of {fuzziness:g} "
            f"is too high for these {points.local.features} features, or k is too large. "
            f"Try --fuzziness {cure:.5g}, a smaller k, or the algorithm lloyd"
        )
