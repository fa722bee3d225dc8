"""Labelling a block by a tree of the centres."""

import math

import numpy as np

from dkm.kernels import boxes, team
from dkm.kernels.boxes import BATCH, LABEL, LANES, SHORT
from dkm.kernels.rows import STEP, Rows
from dkm.kernels.team import aligned
from dkm.kernels.totals import Ledger
from dkm.passes.local import LocalPoints

_MOST_IN_BOX, _ROWS_PER_CELL = 12, 128
_LONGEST_RUN = 16384  # rows, whose points stay in the second cache


def box_cycles(rows: int, features: int, k: int) -> float:
    """About what a pass takes, on the scale of `scan_cycles`. Centres that crowd add nothing."""
    return rows * (40 + 22 * features**2) + 1500 * k if features <= SHORT else math.inf


class BoxScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        k = len(centres)
        self._cycles = box_cycles(local.rows, local.features, k)
        count = max(1 << ((k - 1) // _MOST_IN_BOX).bit_length(), LANES)
        slots = aligned((team.round_up(k, count), STEP), np.float64)
        slots[:, SHORT] = np.arange(len(slots)) * k // len(slots)
        corners = (aligned((SHORT, count), np.float64) for _ in range(2))
        self._tree = boxes.Tree(np.zeros(count, np.int32), np.zeros(count), slots, *corners)
        rounds = local.rows // (threads * min(_ROWS_PER_CELL * count, _LONGEST_RUN)) + 1
        run = local.rows // (threads * rounds) + 1  # so that the threads finish together
        cells = min(1 << (run * 2 // (3 * _ROWS_PER_CELL)).bit_length(), count)
        self.scratch = [
            boxes.BoxScratch(
                local.room(),
                aligned((run, SHORT), np.float64),
                aligned(run, np.int32),
                aligned(run, np.int32),
                aligned(cells, np.int32),
                aligned((LABEL + 1, BATCH), np.float64),
                aligned(count, np.int32),
            )
            for _ in range(threads)
        ]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._fresh = fresh
        boxes.grow_tree(centres, self._tree, self.scratch[0].point)

    def cycles(self) -> float:
        return self._cycles

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        team.run(boxes.label_by_boxes, (rows, self._tree, labels, self._fresh, ledger), workers)
