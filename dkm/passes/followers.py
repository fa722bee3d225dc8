"""Labels and totals that follow moving centres: through one screen, or through one for each district."""

import numpy as np

from dkm.kernels import team
from dkm.kernels.changes import follow_by_cluster
from dkm.kernels.rows import Rows
from dkm.kernels.totals import Ledger
from dkm.passes import exact
from dkm.passes.box_screen import BoxScreen, box_cycles
from dkm.passes.districts import Contenders, Districts
from dkm.passes.grid_screen import GridScreen, scan_cycles
from dkm.passes.group_screen import GroupScreen
from dkm.passes.local import NO_LABELS, LocalPoints, Selection, add_up
from dkm.passes.screens import NoScreen, better_screen, choose_screen

_MOST_OWN_BYTES = 1 << 19  # of a thread's totals, if there are eight threads or more


def threads_for(threads: int, rows: int, features: int, k: int) -> int:
    return team.worth(threads, scan_cycles(rows, features, k))


def _zero_totals(k: int, ledger: Ledger | None) -> np.ndarray:
    return team.aligned((k, exact.line_length(ledger)), np.int64) if ledger else exact.NO_TOTALS


class _SharedTotals:
    """Too large for each thread and district to have its own. They follow a block once it is labelled."""

    def __init__(self, local: LocalPoints, k: int, ledger: Ledger) -> None:
        self._ledger, self._points = ledger, [(local.room(),) for _ in range(local.sweep_threads())]
        self._lines = _zero_totals(k + min(k, len(self._points)), ledger)
        self.totals = self._lines[:k]

    @staticmethod
    def if_large(local: LocalPoints, k: int, ledger: Ledger | None) -> "_SharedTotals | None":
        own_bytes = 8 * k * exact.line_length(ledger) * min(local.threads / 8, 1) if ledger else 0
        return _SharedTotals(local, k, ledger) if ledger and own_bytes > _MOST_OWN_BYTES else None

    def follow(self, rows: Rows, before: np.ndarray, after: np.ndarray) -> None:
        shared = rows, before, after, len(self.totals), self._ledger, self._lines
        team.run(follow_by_cluster, shared, self._points)


def _is_worth_a_trial(local: LocalPoints, k: int) -> bool:
    """Whether doubt on the grid could make boxes pay, or districts in a single pass."""
    cycles = scan_cycles(local.rows, local.features, k)
    for_boxes = box_cycles(local.rows, local.features, k) < 16 * cycles and cycles > 3_000_000
    for_districts = local.labels_once and k >= 64 and local.features >= 32 and cycles > 30_000_000
    return local.shard.resident and (for_boxes or for_districts)


class Undivided:
    """A pass touches the totals only for rows that change cluster."""

    def __init__(self, local: LocalPoints, centres: np.ndarray, ledger: Ledger | None, lasting: bool) -> None:
        k, self._shared = len(centres), _SharedTotals.if_large(local, len(centres), ledger)
        ledger = None if self._shared else ledger
        self._local, self._ledger, self._passes = local, ledger or exact.NO_LEDGER, 0
        # Zeroing them first would add a tenth to the labelling of short rows.
        self.labels = np.empty(local.rows, np.int32) if local.shard.resident else local.per_row(np.int32)
        threads = threads_for(local.threads, local.rows, local.features, k)
        self.screen = choose_screen(local, centres, lasting)(local, centres, threads)
        self._workers: list[tuple] = [(_zero_totals(k, ledger), scratch) for scratch in self.screen.scratch]
        self.cycles = self.screen.cycles()  # about what the next pass will take
        self._trial_grid = (
            self.screen if isinstance(self.screen, GridScreen) and _is_worth_a_trial(local, k) else None
        )
        self._try_grid(centres)

    def update(self, centres: np.ndarray) -> np.ndarray:
        if isinstance(self.screen, BoxScreen) and self._passes.bit_count() == 1:
            self._try_grid(centres)  # crowds of centres often disperse
        self.screen.aim(centres, not self._passes)
        for span, rows in self._local.blocks():
            labels = self.labels[span]
            before = labels.copy() if self._shared and self._passes else NO_LABELS
            self.screen.label(span, rows, labels, self._ledger, self._workers)
            if self._shared:
                self._shared.follow(rows, before, labels)
        self._passes += 1
        self._reconsider(centres, self.screen.cycles())
        return self._shared.totals if self._shared else add_up(self._workers)

    def _try_grid(self, centres: np.ndarray) -> None:
        if self._trial_grid:
            self._take(self._trial_grid)
            self._reconsider(centres, self._trial_grid.trial(centres))

    def _reconsider(self, centres: np.ndarray, cycles: float) -> None:
        """Take another screen if a pass of so many cycles left too much to float64."""
        self.cycles = cycles
        if better := better_screen(self._local, len(centres), type(self.screen), cycles):
            self._take(better(self._local, centres, len(self._workers)))
            self.cycles = self.screen.cycles()

    def _take(self, screen: NoScreen | BoxScreen | GridScreen | GroupScreen) -> None:
        self.screen = screen
        self._workers = [(own[0], new) for own, new in zip(self._workers, screen.scratch, strict=True)]


class _District:
    """Its rows, labelled among the `members` of the centres."""

    def __init__(
        self, rows: Selection, centres: np.ndarray, wanted: np.ndarray, ledger: Ledger | None, lasting: bool
    ) -> None:
        self.rows, self.members, self._centres = (
            rows,
            np.flatnonzero(wanted).astype(np.int32),
            centres[wanted],
        )
        self.follower = Undivided(rows, self._centres, ledger, lasting)
        self.totals = self.follower.update(self._centres)

    def suits(self, needed: np.ndarray, wanted: np.ndarray) -> bool:
        """To start again costs a few passes, so some centres too many may stay."""
        return bool(needed.sum() == needed[self.members].sum() and wanted.sum() >= 0.7 * len(self.members))

    def update(self, centres: np.ndarray) -> None:
        before, self._centres = self._centres, centres[self.members]
        if len(before) > 1 and not np.array_equal(before, self._centres):
            self.totals = self.follower.update(self._centres)


class Divided:
    def __init__(
        self, local: LocalPoints, districts: Districts, k: int, ledger: Ledger | None, lasting: bool
    ) -> None:
        self._local, self.districts, self._shared = local, districts, _SharedTotals.if_large(local, k, ledger)
        self._ledger, self._lasting = None if self._shared else ledger, lasting
        self._parts: dict[int, _District] = {}
        self._followed = NO_LABELS  # the labels of the shared totals

    def update(self, centres: np.ndarray, contenders: Contenders) -> np.ndarray:
        totals = _zero_totals(len(centres), self._ledger)
        for home, rows in self.districts.selections(self._local).items():
            if (part := self._parts.get(home)) and part.suits(contenders.now[home], contenders.soon[home]):
                part.update(centres)
            else:
                part = _District(rows, centres, contenders.soon[home], self._ledger, self._lasting)
                self._parts[home] = part
            if self._ledger:
                totals[part.members] += part.totals
        if not self._shared:
            return totals
        ((_, whole),) = self._local.blocks()
        before, self._followed = self._followed, self.labels
        self._shared.follow(whole, before, self._followed)
        return self._shared.totals

    @property
    def labels(self) -> np.ndarray:
        labels = np.empty(self._local.rows, np.int32)
        for part in self._parts.values():
            own = part.follower.labels
            labels[part.rows.chosen] = np.where(own < 0, own, part.members[own])
        return labels
