"""One pass over a rank's rows: the nearest centre of each, and the totals of each cluster."""

import numpy as np

from dkm.kernels import team
from dkm.kernels.totals import Ledger
from dkm.passes import exact
from dkm.passes.grid_screen import GridScreen
from dkm.passes.group_screen import GroupScreen
from dkm.passes.local import NO_LABELS, LocalPoints, add_up
from dkm.passes.screens import choose_screen

_NO_LEDGER = Ledger(np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int64))
_NO_TOTALS = np.empty((0, 0), np.int64)
# Each thread has totals of its own. Beyond this size of them all, only as many work as the rows justify.
_TOTALS_BYTES = 1 << 27


def threads_for(threads: int, rows: int, features: int, k: int) -> int:
    return team.worth(threads, rows * (3 + features / 8 + k * (features + 6) / 64))


class Assignment:
    """Labels that follow k moving centres. A pass touches the totals only for rows that change cluster."""

    def __init__(self, local: LocalPoints, centres: np.ndarray, ledger: Ledger | None) -> None:
        k, self._local, self._ledger = len(centres), local, ledger or _NO_LEDGER
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # centres, and their totals
        threads = threads_for(local.threads, local.rows, local.features, k)
        if ledger:
            room = max(_TOTALS_BYTES, local.rows * local.features)
            threads = min(threads, max(2, room // (8 * k * exact.line_length(ledger))))
        shard = local.shard
        # Zeroing them first would add a tenth to the labelling of short rows.
        self.labels = np.empty(shard.rows, np.int32) if shard.resident else shard.per_row(np.int32)
        self._screen = choose_screen(local, centres, threads)
        self._workers = [
            (team.aligned((k, exact.line_length(ledger)), np.int64) if ledger else _NO_TOTALS, scratch)
            for scratch in self._screen.scratch
        ]

    @property
    def centres(self) -> np.ndarray:
        """Those that gave the present labels."""
        assert self._last
        return self._last[0]

    def update(self, centres: np.ndarray) -> np.ndarray:
        """Relabel, and return this rank's totals. Change neither them nor `centres`."""
        if self._last is not None and self._last[0] is centres:
            return self._last[1]
        if isinstance(self._screen, GroupScreen) and self._screen.is_crowded(centres):
            self._local.crowded, self._screen = True, GridScreen(self._local, centres, len(self._workers))
            self._workers = [
                (own[0], new) for own, new in zip(self._workers, self._screen.scratch, strict=True)
            ]
        self._screen.aim(centres, fresh=self._last is None)
        for span, rows in self._local.blocks():
            self._screen.label(span, rows, self.labels[span], self._ledger, self._workers)
        self._last = centres, add_up(self._workers)
        return self._last[1]

    def sketch(self, centres: np.ndarray, keys: np.ndarray) -> float | None:
        """`update`, and write rough keys of the rows' squares. Returns their blur; None if it cannot."""
        if not isinstance(self._screen, GridScreen) or (self._last and self._last[0] is centres):
            self.update(centres)
            return None
        self._screen.keys, self._screen.blur = keys, 0.0
        self.update(centres)
        self._screen.keys = NO_LABELS
        return self._screen.blur


def nearest(local: LocalPoints, centres: np.ndarray) -> np.ndarray:
    """The label of each row, or -1 if it is not finite."""
    assignment = Assignment(local, centres, None)
    assignment.update(centres)
    return assignment.labels
