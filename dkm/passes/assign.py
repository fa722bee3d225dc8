"""One pass over a rank's rows: the nearest centre of each, and the totals of each cluster."""

import numpy as np

from dkm.kernels.totals import Ledger
from dkm.passes.districts import Districts, divide
from dkm.passes.followers import Divided, Undivided
from dkm.passes.grid_screen import GridScreen
from dkm.passes.local import NO_LABELS, LocalPoints


class Assignment:
    """Labels that follow k moving centres. A `lasting` one may expect many passes."""

    def __init__(
        self, local: LocalPoints, centres: np.ndarray, ledger: Ledger | None, lasting: bool = False
    ) -> None:
        self._local, self._ledger, self._lasting, self._passes = local, ledger, lasting, 0
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # centres, and their totals
        self._follower: Divided | Undivided = (
            Divided(local, local.rounded, len(centres), ledger, lasting)
            if isinstance(local.rounded, Districts)
            else Undivided(local, centres, ledger, lasting)
        )

    @property
    def centres(self) -> np.ndarray:
        """Those that gave the present labels."""
        assert self._last
        return self._last[0]

    @property
    def labels(self) -> np.ndarray:
        return self._follower.labels

    def update(self, centres: np.ndarray) -> np.ndarray:
        """Relabel, and return this rank's totals. Change neither them nor `centres`."""
        if self._last is None or self._last[0] is not centres:
            self._divide_if_it_pays(centres)
            self._last, self._passes = (centres, self._relabel(centres)), self._passes + 1
        return self._last[1]

    def sketch(self, centres: np.ndarray, keys: np.ndarray) -> float | None:
        """`update`, and write rough keys of the rows' squares. Returns their blur; None if it cannot."""
        screen = self._follower.screen if isinstance(self._follower, Undivided) else None
        if not isinstance(screen, GridScreen) or (self._last and self._last[0] is centres):
            self.update(centres)
            return None
        screen.keys, screen.blur = keys, 0.0
        self._last = centres, self._relabel(centres)
        screen.keys = NO_LABELS
        return screen.blur

    def _relabel(self, centres: np.ndarray) -> np.ndarray:
        if isinstance(self._follower, Divided):
            if (contenders := self._follower.districts.contenders(centres)).are_few():
                return self._follower.update(centres, contenders)
            self._follower = Undivided(self._local, centres, self._ledger, self._lasting)
        return self._follower.update(centres)

    def _divide_if_it_pays(self, centres: np.ndarray) -> None:
        """Before passes 0, 1, 2, 4, 8 and so on. The longer a fit has run, the longer it is likely to."""
        local, passes = self._local, self._passes
        if passes & passes - 1 or not local.shard.resident or isinstance(self._follower, Divided):
            return
        cycles, to_come = self._follower.cycles, 4 + 2 * passes if self._ledger else 1
        if districts := divide(local, centres, cycles, to_come):
            local.rounded = districts
            self._follower = Divided(local, districts, len(centres), self._ledger, self._lasting)


def nearest(local: LocalPoints, centres: np.ndarray) -> np.ndarray:
    """The label of each row, or -1 if it is not finite."""
    assignment = Assignment(local, centres, None)
    assignment.update(centres)
    return assignment.labels
