"""Trying many k on one load, and fitting the one that the measures recommend.

Exact k-means needs no full fit for a k that will be thrown away. There a trial is a draft: the centres from
the ladder, and one iteration on all rows. Other methods fit every k in full, each from its own start.
"""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dkm import fitting
from dkm.choice import Sweep
from dkm.choosing import measures
from dkm.errors import InputError
from dkm.journal import SILENT, Chapter, Journal
from dkm.model import Fit
from dkm.params import Params
from dkm.passes.assign import Assignment
from dkm.passes.local import squares_between
from dkm.passes.points import Points
from dkm.search.breathing import grow
from dkm.search.ladder import ladder

_LEAST_SQUARES = ("lloyd", "liang-tian", "genlin")  # the methods that minimize the inertia
_OWN_START = np.empty(0)  # leaves the start to the method


class Trial(NamedTuple):
    start: np.ndarray  # from which a fit repeats or finishes this trial
    means: np.ndarray
    inertia: np.ndarray
    scores: np.ndarray  # Calinski-Harabasz, Davies-Bouldin, separation
    silhouette_note: np.ndarray


def sweep(points: Points, params: Params, ks: list[int], journal: Journal = SILENT) -> tuple[Fit, Sweep]:
    """The fit of the recommended k among these rising ones, and the table of all. Collective."""
    if not isinstance(params.init, str):
        raise InputError("given centres fix the number of clusters: give one k, or leave out --init")
    fitting.check_count(points, ks[-1])
    trials = _Trials(points, params, ks, journal)
    trials.mend(0)
    fit = None
    # Finishing a draft changes its measures a little, and so perhaps the choice.
    while (table := trials.table()).chosen != (fit and fit.model.params.k):
        fit = None  # its labels, before the next one's
        fit = trials.finish(ks.index(table.chosen))
    assert fit
    if (rises := table.k[1:][np.diff(table.inertia) > 0]).size:
        note = (
            f"the inertia rises at k = {rises[0]}, as {params.algorithm} does not minimize it over all rows"
        )
        fit = replace(fit, notes=(*fit.notes, note))
    return fit, table


class _Trials:
    def __init__(self, points: Points, params: Params, ks: list[int], journal: Journal) -> None:
        self._points, self._params, self._ks, self._journal = points, params, ks, journal
        self._silhouette = measures.Silhouette(points, params.metric, ks[-1], params.seed)
        self._drafts = params.algorithm == "lloyd" or (
            params.algorithm == "liang-tian" and not params.as_published
        )
        self._attempts = Counter[int]()
        if self._drafts and params.init == "auto" and params.n_init == 1:
            starts = ladder(points, ks, params.seed, journal)
        else:
            starts = [_OWN_START] * len(ks)
        self._trials = [self._try(k, start) for k, start in zip(ks, starts, strict=True)]
        self._silhouettes: dict[bytes, float] = {}

    def table(self) -> Sweep:
        notes = {trial.silhouette_note.tobytes(): trial.silhouette_note for trial in self._trials}
        if new := [key for key in notes if key not in self._silhouettes]:
            self._silhouettes |= zip(new, self._silhouette.of([notes[key] for key in new]), strict=True)
        calinski_harabasz, davies_bouldin, separation = np.transpose([trial.scores for trial in self._trials])
        return Sweep(
            np.array(self._ks),
            np.array([trial.inertia for trial in self._trials]),
            np.array([self._silhouettes[trial.silhouette_note.tobytes()] for trial in self._trials]),
            calinski_harabasz,
            davies_bouldin,
            separation,
            self._silhouette.method,
            self._silhouette.rows,
        )

    def finish(self, place: int) -> Fit:
        """The very fit that this k alone would give, unless the trial has found a better start."""
        k, trial, start = self._ks[place], self._trials[place], _OWN_START
        fit = self._fit(k, start, self._chapter(k))
        if trial.start.size and trial.inertia < fit.inertia:
            del fit
            fit = self._fit(k, start := trial.start, self._chapter(k))
        self._trials[place] = self._judge(fit, start)
        self.mend(place)
        return fit

    def mend(self, place: int) -> None:
        """Above this place, retry each k that is worse than the one below, by splitting that one's clusters.

        The second start keeps all the means below and only adds to them. Exact k-means cannot end worse.
        """
        for above in range(place + 1, len(self._ks)) if self._params.algorithm in _LEAST_SQUARES else ():
            k, below = self._ks[above], self._trials[above - 1]
            if self._trials[above].inertia <= below.inertia:
                continue
            grown = grow(self._points, below.means, k, self._params.seed, self._chapter(k)).centres
            starts = grown, np.concatenate([below.means, grown[len(below.means) :]])
            trials = self._trials[above], *(self._try(k, start) for start in starts)
            self._trials[above] = min(trials, key=lambda trial: float(trial.inertia))

    def _try(self, k: int, start: np.ndarray) -> Trial:
        journal = self._chapter(k)
        if state := journal.recall("trial"):
            return Trial(**state)
        trial = (
            self._draft(k, start)
            if self._drafts and start.size
            else self._judge(self._fit(k, start, journal), start)
        )
        journal.keep("trial", **trial._asdict())
        journal.tick("measured", self._ks.index(k) + 1, len(self._ks))
        return trial

    def _fit(self, k: int, start: np.ndarray, journal: Journal) -> Fit:
        return fitting.fit(self._points, replace(self._params, k=k), journal, start if start.size else None)

    def _draft(self, k: int, start: np.ndarray) -> Trial:
        points, centres = self._points, self._points.as_centres(start).copy()
        assignment = Assignment(points.local, centres, points.ledger)
        totals = assignment.update(centres)
        spread = measures.spread(points, assignment.labels, k, totals)
        moved = centres.copy()
        moved[spread.used] = points.as_centres(spread.means)
        inertia = math.fsum(spread.errors + spread.masses * squares_between(spread.means, moved[spread.used]))
        return self._trial(moved, inertia, assignment.labels, spread, measures.scores(points, spread))

    def _judge(self, fit: Fit, start: np.ndarray) -> Trial:
        return self._trial(start, fit.inertia, fit.labels, *measures.of_fit(self._points, fit))

    def _trial(
        self,
        start: np.ndarray,
        inertia: float,
        labels: np.ndarray,
        spread: measures.Spread,
        scores: dict[str, float],
    ) -> Trial:
        note = self._silhouette.note(labels, spread)
        return Trial(start, spread.means, np.array(inertia), np.array([*scores.values()]), note)

    def _chapter(self, k: int) -> Journal:
        """One k may be fitted more than once, and no attempt may resume from another's state."""
        self._attempts[k] += 1
        return Chapter(
            self._journal, f"k = {k}" + (f", round {self._attempts[k]}" if self._attempts[k] > 1 else "")
        )
