"""Using a stored model on new rows. Nothing here communicates."""

from functools import cached_property
from importlib import import_module
from types import ModuleType

import numpy as np

from dkm.errors import InputError
from dkm.kernels import team
from dkm.kernels.rows import STEP
from dkm.model import Model
from dkm.params import MEDOID_ALGORITHMS, PRECOMPUTED
from dkm.passes import assign, columns
from dkm.passes.local import NO_LABELS, LocalPoints, as_rows, pad
from dkm.shard import ArrayShard


def for_metric(metric: str) -> ModuleType:
    """The module with `nearest` and `Assignment`. Manhattan's is imported, and so compiled, on demand."""
    return import_module("dkm.passes.manhattan") if metric == "manhattan" else assign


def _padded(model: Model) -> np.ndarray:
    """Copying many long centres would take longer than labelling one row."""
    centres = model.working_centres
    return centres if centres.shape[1] % STEP == 0 and centres.flags.carray else pad(centres)


def _least(labels: np.ndarray, threads: int) -> int:
    threads = team.worth(threads, len(labels) / 2)
    if threads == 1:
        return labels.min(initial=0)
    return min(team.share(np.min, [(part,) for part in np.array_split(labels, threads)]))


class Labeller:
    def __init__(self, model: Model, values: np.ndarray, threads: int) -> None:
        if model.params.metric == PRECOMPUTED:
            raise InputError("this model was fitted to precomputed dissimilarities: use dkm.load in Python")
        self._frame, self._params, self._centres = model.normalization, model.params, _padded(model)
        self._values, self._threads = values, threads

    @cached_property
    def _in_rows(self) -> np.ndarray:
        return as_rows(self._values, self._threads)

    @cached_property
    def _local(self) -> LocalPoints:
        shard, frame = ArrayShard(self._in_rows, spare=0), self._frame
        return LocalPoints(shard, frame.anchor, frame.scale, self._params.metric == "cosine", self._threads)

    def labels(self) -> np.ndarray:
        if self._params.metric == "euclidean" and columns.suit(self._values, len(self._centres)):
            frame = self._frame
            labels = columns.nearest(self._values, frame.anchor, frame.scale, self._centres, self._threads)
        else:
            labels = for_metric(self._params.metric).nearest(self._local, self._centres)
        if _least(labels, self._threads) < 0:
            raise _unusable(int(labels.argmin()))
        return labels

    def distances(self, labels: np.ndarray = NO_LABELS) -> np.ndarray:
        """In normalized units, a line a row: to every centre, or with `labels` to its own."""
        local = self._local
        rows = local.view(self._in_rows)
        distances = local.distances(rows, self._centres, labels, self._params.metric == "manhattan")
        if not (finite := np.isfinite(distances[:, 0])).all():
            raise _unusable(int(finite.argmin()))
        of_medoids = self._params.algorithm in MEDOID_ALGORITHMS
        return distances**2 / 2 if local.angular and of_medoids else distances  # 1 - cos, as in their cost

    def memberships(self) -> np.ndarray:
        """Fuzzy ones, a line a row."""
        from dkm.passes.memberships import memberships

        ((_, rows),) = self._local.blocks()
        found = memberships(self._local, rows, self._centres, self._params.fuzziness)
        if not (finite := np.isfinite(found[:, 0])).all():
            raise _unusable(int(finite.argmin()))
        return found


def predict(model: Model, values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, and its distance from that centre in normalized units."""
    labeller = Labeller(model, values, threads)
    labels = labeller.labels()
    return labels, labeller.distances(labels)[:, 0]


def _unusable(row: int) -> InputError:
    return InputError(f"the row at index {row} contains NaN, infinity or a value too large to square")
