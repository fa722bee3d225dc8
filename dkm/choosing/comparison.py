"""Algorithms by normalizations on one load, each over several seeds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dkm import fitting
from dkm.choosing import measures
from dkm.errors import InputError
from dkm.journal import Chapter, Journal
from dkm.model import Fit
from dkm.params import Params
from dkm.passes.points import Points

Figures = dict[str, float]


@dataclass
class Cell:
    """One algorithm under one normalization: the figures of each seed, or why it could not run."""

    normalize: str
    algorithm: str
    runs: list[Figures] = field(default_factory=list)
    refused: str = ""
    notes: tuple[str, ...] = ()

    def values(self, name: str) -> np.ndarray:
        return np.array([run[name] for run in self.runs])

    @property
    def medians(self) -> Figures:
        """Of two middle values the lower, so that each figure is one that a run gave."""
        names = [name for run in self.runs[:1] for name in run if name not in ("seed", "converged")]
        return {name: np.sort(self.values(name))[(len(self.runs) - 1) // 2].item() for name in names}


def compare(
    points: Points,
    methods: Sequence[Params],
    seeds: int,
    silhouette: measures.Silhouette,
    against_classes: Callable[[Fit], Figures],
    journal: Journal,
) -> Iterator[Cell]:
    """A cell for each method on these normalized points. Collective."""
    for params in methods:
        cell, notes = Cell(params.normalize, params.algorithm), []
        try:
            with points.comm.together():  # so that all ranks hear of a refusal, and go on in step
                for seed in range(params.seed, params.seed + seeds):
                    chapter = Chapter(journal, f"{cell.normalize}, {cell.algorithm}, seed {seed}")
                    fit, costs = _timed(points, replace(params, seed=seed), chapter)
                    spread, scores = measures.of_fit(points, fit)
                    notes.append(silhouette.note(fit.labels, spread))
                    cell.runs.append(
                        {"seed": seed, "inertia": fit.inertia, **against_classes(fit)}
                        | {"silhouette": np.nan, **scores}
                        | {"iterations": fit.iterations, "converged": fit.converged, **costs}
                    )
                    cell.notes = cell.notes or fit.notes
        except InputError as refusal:
            yield Cell(params.normalize, params.algorithm, refused=str(refusal))
            continue
        for run, value in zip(cell.runs, silhouette.of(notes), strict=True):
            run["silhouette"] = float(value)
        yield cell


def _timed(points: Points, params: Params, journal: Journal) -> tuple[Fit, Figures]:
    comm = points.comm
    comm.allgather(None)  # no rank's clock may start while another is still measuring
    start, sent_before = time.perf_counter(), comm.bytes_sent
    fit = fitting.fit(points, params, journal)
    own = time.perf_counter() - start, comm.bytes_sent - sent_before
    seconds, sent = zip(*comm.allgather(own), strict=True)
    return fit, {"seconds": max(seconds), "bytes_sent": sum(sent)}
