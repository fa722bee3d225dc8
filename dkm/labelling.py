"""Using a stored model on new rows. Nothing here communicates."""

import numpy as np

from dkm.assign import nearest
from dkm.errors import InputError
from dkm.kernels import team
from dkm.kernels.rows import find_distances
from dkm.local import NO_LABELS, LocalPoints, pad
from dkm.model import Model
from dkm.shard import ArrayShard


class Labeller:
    def __init__(self, model: Model, values: np.ndarray, threads: int) -> None:
        frame = model.normalization
        self._local = LocalPoints(
            ArrayShard(values), frame.anchor, frame.scale, model.params.metric == "cosine", threads
        )
        self._centres = pad(model.working_centres)

    def labels(self) -> np.ndarray:
        labels = nearest(self._local, self._centres)
        if labels.min(initial=0) < 0:
            raise _unusable(int(labels.argmin()))
        return labels

    def distances(self, labels: np.ndarray = NO_LABELS) -> np.ndarray:
        """In normalized units, a line a row: to every centre, or with `labels` to its own."""
        local = self._local
        distances = np.empty((local.rows, 1 if len(labels) else len(self._centres)))
        rooms = [
            (local.room(),) for _ in range(team.worth(local.threads, distances.size * (local.width / 4 + 8)))
        ]
        for _, rows in local.blocks():
            team.run(find_distances, (rows, self._centres, labels, distances), rooms)
        if not (finite := np.isfinite(distances[:, 0])).all():
            raise _unusable(int(finite.argmin()))
        return distances


def predict(model: Model, values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, and its distance from that centre in normalized units."""
    labeller = Labeller(model, values, threads)
    labels = labeller.labels()
    return labels, labeller.distances(labels)[:, 0]


def _unusable(row: int) -> InputError:
    return InputError(f"the row at index {row} contains NaN, infinity or a value too large to square")
