"""Labelling a block with bounds for each group of centres."""

import numpy as np

from dkm.kernels import floors, groups, team
from dkm.kernels.bounds import label_by_groups
from dkm.kernels.candidates import MOST_CANDIDATES, GroupScratch, Piece
from dkm.kernels.groups import TILE
from dkm.kernels.lanes import NATIVE
from dkm.kernels.rows import STEP, Rows
from dkm.kernels.team import aligned, round_up
from dkm.kernels.tiles import PANEL
from dkm.kernels.totals import Ledger
from dkm.passes.local import LocalPoints, values_of
from dkm.passes.rounded import Lines

_GROUP_SIZE = 32  # centres; a tile must be gathered for each group, which smaller ones would not repay
_RUN_VALUES = 400_000  # the rounded rows of a run stay in the second cache while all groups scan them


class GroupScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        self._local, self._centres, self._upper = local, centres, local.per_row(np.float32)
        self._size, self._members, self._lower, self._levels = self._lay_out()
        self._wasted = self._per_unit = 0.0
        self._lines: Lines | None = None
        self._groups: groups.Groups
        run = min(_RUN_VALUES // (local.features + self._levels.shape[1]), local.rows // (4 * threads), 2048)
        self.scratch = [_group_scratch(local, self._size, max(run, 8 * TILE)) for _ in range(threads)]

    def _lay_out(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """The size of a group, the centre of each slot, and room for a `Piece`'s lower bounds and levels."""
        local, centres = self._local, self._centres
        k, most_groups = len(centres), max(STEP, local.features // 8 // STEP * STEP)
        size = max(_GROUP_SIZE, round_up(-(-k // most_groups), PANEL))
        order = np.arange(k) if local.labels_once else _group(centres - centres[0], size)
        lower = local.per_row(np.float32, round_up(-(-k // size), STEP))
        return size, order.astype(np.int32), lower, np.empty((local.rows, 0), np.uint8)

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._before, self._centres, self._fresh, self._aimed = self._centres, centres, fresh, False

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        if not self._aimed:
            self._prepare(rows)
        assert self._lines
        for part, piece, codes in self._lines.pieces(rows):
            upper, lower, levels = (each[span][part] for each in (self._upper, self._lower, self._levels))
            kept = Piece(*codes, labels[part], upper, lower, levels, self._per_unit)
            self._label(piece, kept, ledger, workers)

    def _label(self, rows: Rows, piece: Piece, ledger: Ledger, workers: list[tuple]) -> None:
        team.run(label_by_groups, (rows, self._groups, piece, self._fresh, ledger), workers)

    def cycles(self) -> float:
        """About what the next pass will take. The first has no bounds, but later ones skip most centres."""
        (scored, measured, alone), width = self._work(), self._local.width
        in_bytes = self._lines and self._lines.has_bytes
        per_centre = width / (128 if in_bytes else 64) + 0.5 + width / 4 / self._size
        everything = self._local.rows * len(self._members)
        scored = min(scored + 3 * alone or np.inf, everything if self._local.labels_once else everything / 3)
        return scored * per_centre + measured * (width / 2 + 60) + self._local.rows * width / 4

    def _work(self) -> np.ndarray:
        """Of the last pass: see GroupScratch."""
        return np.sum([scratch.work for scratch in self.scratch], axis=0)

    def _prepare(self, rows: Rows) -> None:
        """At the start of a pass."""
        local, lines, (scored, measured, alone) = self._local, self._local.rounded, self._work()
        self._wasted = max(0, self._wasted + _waste(local, scored + 2 * alone, measured))
        for scratch in self.scratch:
            scratch.work[:] = 0
        other_bytes = 4 + 4 * self._lower.shape[1] + self._levels.shape[1]
        if not isinstance(lines, Lines):
            local.rounded = lines = first_lines(local, values_of(rows), self._centres, other_bytes)
        if lines.has_bytes and self._wasted > 2 * local.rows * local.width:
            local.rounded = lines = Lines(local, values_of(rows), other_bytes, with_bytes=False)
        recoded = lines is not self._lines
        arranged = self._arrange(lines) if recoded else self._groups._replace(exact=self._centres)
        groups.code_group_centres(arranged, self._before, recoded, lines.floats())
        self._groups, self._lines, self._aimed = arranged, lines, True
        self._before = self._centres  # frees the old ones

    def _arrange(self, lines: Lines) -> groups.Groups:
        k, slots = len(self._members), round_up(len(self._members), PANEL)
        facts = np.zeros((slots, floors.FACTS), np.float32)
        facts[k:, floors.SQUARE] = np.inf
        return groups.Groups(
            self._centres,
            lines.coding,
            self._size,
            self._members,
            np.argsort(self._members).astype(np.int32),
            np.arange(k, dtype=np.int32) // self._size,
            aligned((k, round_up(lines.words, floors.WIDE)), np.int32),
            aligned((slots // PANEL, lines.words, PANEL), np.int32),
            np.zeros(slots, np.int32),
            facts,
            np.zeros(k, np.float32),
            np.zeros(round_up(-(-k // self._size), STEP), np.float32),
        )


def _waste(local: LocalPoints, scored: float, measured: float) -> float:
    """The cycles that bytes cost by leaving more centres to float64, beyond those that they save."""
    return measured * (local.width + 60) - scored * local.width / 150


def first_lines(local: LocalPoints, values: np.ndarray, centres: np.ndarray, other_bytes: int) -> Lines:
    """With bytes, unless a sample shows them to be too coarse."""
    lines = Lines(local, values, other_bytes, with_bytes=True)
    if lines.has_bytes and _waste(local, len(centres), lines.doubts(centres)) > 2 * local.width:
        return Lines(local, values, other_bytes, with_bytes=False)
    return lines


def _group_scratch(local: LocalPoints, size: int, run: int) -> GroupScratch:
    facts, tile_facts = aligned((run, NATIVE), np.float32), aligned((NATIVE, TILE), np.float32)
    return GroupScratch(
        local.room(),
        facts,
        facts.view(np.int32),
        aligned((run // TILE + 2, round_up(local.width // 2, floors.WIDE), TILE), np.int32),
        tile_facts,
        tile_facts.view(np.int32),
        aligned((size, TILE), np.float32),
        np.zeros(run + TILE, np.int32),
        np.zeros(run + TILE, np.int32),
        np.zeros(run, np.int32),
        np.zeros(run, np.int32),
        np.zeros((run, MOST_CANDIDATES), np.int32),
        np.zeros((run, MOST_CANDIDATES), np.float32),
        aligned(3, np.int64),
    )


def _group(centres: np.ndarray, size: int) -> np.ndarray:
    """An order of the centres with each run of `size` close together: halve along the widest axis.

    It overwrites them, as copies would set the peak of a search's memory.
    """
    if len(centres) <= size:
        return np.arange(len(centres))
    centres -= centres.mean(axis=0)
    centres /= max(centres.max(), -centres.min()) or 1
    centred = centres.astype(np.float32, copy=False)
    del centres
    along = np.einsum("ij,j->i", centred, centred[0])
    for _ in range(2):
        along = np.einsum(
            "ij,j->i", centred, np.einsum("ij,i->j", centred, along / (np.abs(along).max() or 1))
        )
    halves = np.split(np.argsort(along), [round_up(len(centred) // 2, size)])
    return np.concatenate([half[_group(centred[half], size)] for half in halves])
