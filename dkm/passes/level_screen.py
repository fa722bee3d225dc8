"""Labelling a resident block with a bound for each row and centre."""

import numpy as np

from dkm.kernels import team
from dkm.kernels.candidates import TOP, Piece
from dkm.kernels.floors import FACTS, WIDE
from dkm.kernels.groups import TILE
from dkm.kernels.lanes import NATIVE
from dkm.kernels.levels import WORDS, Levels, LevelScratch, label_by_levels
from dkm.kernels.pairs import GROUP, START, Pairs
from dkm.kernels.rows import Rows
from dkm.kernels.team import aligned, round_up
from dkm.kernels.totals import Ledger
from dkm.passes.group_screen import GroupScreen
from dkm.passes.local import LocalPoints

_USUAL_LEVEL = 100  # of the centre that is nearer to a row than three in four


def _room_for_pairs(count: int) -> Pairs:
    return Pairs(
        aligned(count, np.int32),
        aligned(count, np.int32),
        aligned(count, np.float32),
        aligned(4 * count, np.int32),
        aligned(count, np.float32),
        aligned(count + GROUP, np.uint8),
        aligned((NATIVE, WIDE), np.int32),
        aligned((NATIVE, WIDE), np.int32),
    )


class LevelScreen(GroupScreen):
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        super().__init__(local, centres, threads)
        k, slots, run = len(centres), self._levels.shape[1], len(self.scratch[0].counts)
        self._falls, self._credit = aligned(slots, np.uint8), np.zeros(k)
        self._centre_facts = aligned((k, NATIVE), np.int32)
        self._own_scratch = [
            LevelScratch(
                aligned((slots // GROUP, run), np.int64),
                _room_for_pairs(run * GROUP + WIDE),
                aligned((WORDS, TILE), np.int32),
                np.arange(WORDS, dtype=np.int32),
            )
            for _ in range(threads)
        ]

    def _lay_out(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        rows, k = self._local.rows, len(self._centres)
        bases = np.zeros((rows + TILE, 1), np.float32)[:rows]  # the last tile reads past the end
        return GROUP, np.arange(k, dtype=np.int32), bases, aligned((rows, round_up(k, GROUP)), np.uint8)

    def _prepare(self, rows: Rows) -> None:
        """Levels fall by whole units. What a centre has not used of those is its credit, which is under 1."""
        lines, k = self._lines, len(self._members)
        super()._prepare(rows)
        self._centre_facts[:, :FACTS] = self._groups.facts[:k].view(np.int32)
        self._centre_facts[:, START] = self._groups.starts[:k]
        owed = self._groups.drifts.astype(float) * self._per_unit - self._credit
        falls = np.ceil(owed)
        if self._lines is not lines or np.median(falls) > _USUAL_LEVEL:  # few levels would be left
            self._per_unit, falls = self._choose_unit(), np.full(k, np.inf)
        self._falls[:k] = np.fmin(falls, TOP)
        self._credit = np.subtract(falls, owed, out=np.zeros(k), where=falls < TOP)

    def _choose_unit(self) -> float:
        """Such that the centres near a row spread over the levels. Returns levels per unit of distance."""
        local = self._local
        distances = local.distances(local.sample(min(16, local.rows // 2048 + 3)), self._centres)
        gap = np.median(np.quantile(distances, 0.25, axis=1) - distances.min(axis=1))
        return float(np.float32(_USUAL_LEVEL / np.fmin(np.fmax(gap * self._groups.coding.units, 1), 2.0**30)))

    def _most_due(self) -> float:
        """The cycles of a floor in a tile, over those of one alone."""
        words = self._groups.panels.shape[1]
        return (1.2 + words / 32) / (13 + words / 8)

    def _label(self, rows: Rows, piece: Piece, ledger: Ledger, workers: list[tuple]) -> None:
        levels = Levels(self._falls, self._centre_facts, piece.levels.view(np.int32), self._most_due())
        workers = [(*worker, own) for worker, own in zip(workers, self._own_scratch, strict=True)]
        team.run(label_by_levels, (rows, self._groups, piece, levels, self._fresh, ledger), workers)
