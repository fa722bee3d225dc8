"""Setting up the two screens. Nothing chosen here can change a label, so each rank chooses from its own rows."""

import numpy as np

from dkm.kernels import grid, groups, team
from dkm.kernels.lanes import HAS_BYTE_DOT, NATIVE
from dkm.kernels.rows import RUN, STEP, Rows
from dkm.kernels.team import aligned, round_up
from dkm.kernels.tiles import PANEL, TILE
from dkm.kernels.totals import Ledger
from dkm.local import LocalPoints
from dkm.shard import ROW_TYPES

_SPARE_BYTES = 1 << 25
GROUP = 32
BYTES = True


def _spare_bytes(local: LocalPoints, rows: Rows) -> float:
    """What a screen may keep for each row: half the row, and what the label leaves of 16 bytes."""
    return rows.raw.shape[1] / 2 + 8 + _SPARE_BYTES / local.rows


def _middle(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mean that outliers do not move, and the sorted distances from it."""
    few = np.sort(points[:: len(points) // 16 + 1], axis=0)
    squares = _squares(points - few[len(few) // 2])
    middle = points[squares <= 16 * np.sort(squares)[len(points) // 2]].mean(axis=0)
    return middle, np.sqrt(np.sort(_squares(points - middle)))


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


class GridScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int, passes: bool) -> None:
        self._local, self._passes = local, passes
        self._words = -(-local.features // 2)
        slots, room = round_up(len(centres), PANEL), round_up(local.width // 2, NATIVE)
        self._coded = (
            np.zeros((slots // PANEL, self._words, PANEL), np.int32),
            np.full(slots, grid.NEVER, np.int32),
            np.zeros(slots, np.int32),
        )
        self.scratch = [
            grid.GridScratch(
                local.room(),
                aligned((TILE, room), np.int32),
                np.arange(TILE, dtype=np.int32),
                aligned((room, TILE), np.int32),
                aligned((slots, TILE), np.int32),
                aligned((2, TILE), np.int32),
                np.empty((RUN, 2), np.int32),
            )
            for _ in range(threads)
        ]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._centres, self._fresh = grid.GridCentres(centres, *self._coded), fresh

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        lattice = self._local.grid or self._lay_grid(rows)
        grid.code_grid_centres(lattice, self._centres, self.scratch[0].codes)
        team.run(grid.label_on_grid, (rows, lattice, self._centres, labels, self._fresh, ledger), workers)
        if self._local.shard.resident and not lattice.ready:
            self._local.grid = lattice._replace(ready=len(lattice.tiles) > 0)

    def _lay_grid(self, rows: Rows) -> grid.Grid:
        """Cover nearly all rows, but do not let a few far ones make the steps coarse."""
        local, step = self._local, len(rows.raw) // int(np.clip(2**16 // self._local.width, 64, 1024)) + 1
        sample = local.points(local.view(rows.raw[::step].copy().view(ROW_TYPES[rows.kind])))
        origin, distances = _middle(np.nan_to_num(sample, posinf=0, neginf=0).clip(-1e150, 1e150))
        radius = min(1.5 * distances[-1], 32 * distances[len(distances) * 9 // 10] or np.inf) or 1.0
        kept = self._passes and local.shard.resident and 4 * self._words <= _spare_bytes(local, rows)
        count = -(-len(rows.raw) // TILE) if kept else 0
        tiles = aligned((count, self._words, TILE), np.int32)
        return grid.Grid(origin, grid.RADIUS / max(radius, 1e-140), tiles, np.empty(count, np.int64), False)


class GroupScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int, passes: bool) -> None:
        k, self._before = len(centres), centres
        most_groups = max(STEP, local.features // 8 // STEP * STEP)
        size = max(GROUP, round_up(-(-k // most_groups), PANEL))
        group_room, slots = round_up(-(-k // size), STEP), round_up(k, PANEL)
        origin, distances = _middle(centres)
        members = _group((centres - origin) / (distances[-1] or 1), size).astype(np.int32)
        facts = np.zeros((slots, groups.SLOT), np.float32)
        facts[k:, groups.SQUARE] = np.inf
        in_bytes = HAS_BYTE_DOT and BYTES
        words = -(-local.features // (4 if in_bytes else 2))
        self._groups = groups.Groups(
            centres,
            origin,
            2.0**20 / max(distances[k // 2] or distances[-1] or 1, 1e-140),
            size,
            members,
            np.argsort(members).astype(np.int32),
            in_bytes,
            np.zeros((slots // PANEL, words, PANEL), np.int32),
            np.zeros(slots, np.int32),
            facts,
            np.zeros(k, np.float32),
            np.zeros(group_room, np.float32),
        )
        self._upper, self._lower = (
            local.shard.per_row(np.float32),
            local.shard.per_row(np.float32, group_room),
        )
        run = int(np.clip(min(2**17 // words, local.rows // (4 * threads)), 8 * TILE, 2048))
        self.scratch = [
            _group_scratch(local, round_up(words, groups.WIDE), size, run) for _ in range(threads)
        ]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._groups, self._fresh = self._groups._replace(exact=centres), fresh
        groups.code_group_centres(self._groups, self._before, fresh, self.scratch[0])
        self._before = centres

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        shared = rows, self._groups, labels, self._upper[span], self._lower[span], self._fresh, ledger
        team.run(groups.label_by_groups, shared, workers)


def _group_scratch(local: LocalPoints, words: int, size: int, run: int) -> groups.GroupScratch:
    codes, tile = (
        aligned((run, words + groups.WIDE), np.int32),
        aligned((words + groups.WIDE, TILE), np.int32),
    )
    return groups.GroupScratch(
        local.room(),
        aligned(round_up(local.width, groups.WIDE), np.float32),
        codes,
        codes.view(np.float32),
        tile,
        tile[words:].view(np.float32),
        aligned((size, TILE), np.float32),
        np.zeros(run, np.int32),
        np.zeros(run, np.int32),
        np.zeros(run),
        np.zeros(run + TILE, np.int32),
        aligned(2, np.int64),
    )


def _group(centres: np.ndarray, size: int) -> np.ndarray:
    """An order of the centres in which each run of `size` lies close together: halve along the widest axis."""
    if len(centres) <= size:
        return np.arange(len(centres))
    centred = (centres - centres.mean(axis=0)).astype(np.float32)
    along = np.einsum("ij,j->i", centred, centred[0])
    for _ in range(2):
        along = np.einsum(
            "ij,j->i", centred, np.einsum("ij,i->j", centred, along / (np.abs(along).max() or 1))
        )
    halves = np.split(np.argsort(along), [round_up(len(centres) // 2, size)])
    return np.concatenate([half[_group(centred[half], size)] for half in halves])


def choose_screen(
    local: LocalPoints, centres: np.ndarray, threads: int, passes: bool
) -> GridScreen | GroupScreen:
    many = local.features >= 32 and len(centres) >= 96
    return (GroupScreen if many else GridScreen)(local, centres, threads, passes)
