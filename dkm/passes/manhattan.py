"""Labels by the Manhattan distance, which the screens cannot give."""

import numpy as np

from dkm.kernels import team
from dkm.kernels.medoids import label_by_manhattan
from dkm.kernels.totals import Ledger
from dkm.passes.local import LocalPoints


def nearest(local: LocalPoints, centres: np.ndarray) -> np.ndarray:
    """The label of each row, or -1 if it is not finite."""
    labels = local.shard.per_row(np.int32)
    rooms = [(local.room(),) for _ in range(team.worth(local.threads, local.rows * centres.size / 4))]
    for span, rows in local.blocks():
        team.run(label_by_manhattan, (rows, centres, labels[span]), rooms)
    return labels


class Assignment:
    """As `dkm.passes.assign.Assignment`, but every pass starts afresh."""

    def __init__(self, local: LocalPoints, centres: np.ndarray, ledger: Ledger) -> None:
        self._local, self._ledger = local, ledger

    def update(self, centres: np.ndarray) -> np.ndarray:
        self.labels = nearest(self._local, centres)
        return self._local.totals(self._ledger, self.labels, len(centres))
