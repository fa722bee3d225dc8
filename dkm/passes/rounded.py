"""The integer copies of a block that the screens work on.

Nothing chosen here can change a label, so each rank chooses from its own rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dkm.kernels import floors, grid, team
from dkm.kernels.lanes import HAS_BYTE_DOT, NATIVE
from dkm.kernels.rows import Rows
from dkm.kernels.team import aligned, round_up
from dkm.kernels.tiles import TILE
from dkm.passes.local import LocalPoints, cut, pad
from dkm.shard import ROW_TYPES, ArrayShard

_SPARE_BYTES = 1 << 25
_PIECE_BYTES = 1 << 22  # a thread
_SHORT_ROW = 40  # features
_WIDE_SWING = 3  # times the mean variance
Codes = tuple[np.ndarray, np.ndarray]


class Rounded:
    """Keeps as many rows as `allowance` bytes hold, and rounds the others again on each pass."""

    row_bytes: int

    def __init__(self, local: LocalPoints, allowance: float) -> None:
        self._threads, self._allowance = local.sweep_threads(), allowance
        self._kept: Codes | None = None
        self._passing: Codes | None = None

    def pieces(self, rows: Rows) -> Iterator[tuple[slice, Rows, Codes]]:
        count, step = len(rows.raw), round_up(_PIECE_BYTES * self._threads // self.row_bytes + 1, TILE)
        kept = min(count, int(max(self._allowance, 0) // self.row_bytes) // TILE * TILE)
        if kept:
            part = rows if kept == count else cut(rows, slice(kept))
            self._kept = self._kept or self._fill(part, self._allocate(kept))
            yield slice(kept), part, self._kept
        for start in range(kept, count, step):
            self._passing = self._passing or self._allocate(step)
            part = cut(rows, slice(start, start + step))
            yield slice(start, start + step), part, self._fill(part, self._passing)

    def _allocate(self, count: int) -> Codes:
        raise NotImplementedError

    def _fill(self, rows: Rows, codes: Codes) -> Codes:
        raise NotImplementedError


def allowance(local: LocalPoints, rows: Rows, other_bytes: int) -> float:
    """The shard's spare room and 4 bytes a row, less the screen's other bytes a row."""
    if not isinstance(local.shard, ArrayShard):
        return 0
    return (
        local.rows * (rows.raw.shape[1] * local.shard.spare + 4 - other_bytes) + _SPARE_BYTES
        if local.shard.spare
        else 0
    )


class Tiles(Rounded):
    def __init__(self, local: LocalPoints, rows: Rows, allowance: float) -> None:
        super().__init__(local, allowance)
        # Cover nearly all rows, but do not let a few far ones make the steps coarse.
        origin, _, distances = _survey(
            local, rows, max(64, min(len(rows.raw) // 64, 2**16 // local.width, 1024))
        )
        radius = min(1.5 * distances[-1], 32 * distances[len(distances) * 9 // 10] or np.inf) or 1.0
        self.grid = grid.Grid(origin, grid.RADIUS / max(radius, 1e-140))
        self._words, room = -(-local.features // 2), round_up(local.width // 2, NATIVE)
        self.row_bytes = 4 * self._words
        batch = TILE if local.features <= _SHORT_ROW and not local.angular else 1
        anchor, scale, origin = (
            pad(np.tile(each[: local.features], batch)) for each in (rows.anchor, rows.scale, origin)
        )
        self._batched: dict[str, Any] = {"features": batch * local.features, "anchor": anchor, "scale": scale}
        self._batch_grid = self.grid._replace(origin=origin)
        lines = TILE + 2 * NATIVE  # the last rows are written and read past their ends
        self._scratch = [
            (
                aligned(len(anchor), np.float64),
                aligned((lines, local.features), np.int16),
                aligned((room, TILE), np.int32),
            )
            for _ in range(self._threads)
        ]

    def _allocate(self, count: int) -> Codes:
        tiles = -(-count // TILE)
        return aligned((tiles, self._words, TILE), np.int32), np.empty(tiles, np.int64)

    def _fill(self, rows: Rows, codes: Codes) -> Codes:
        team.run(grid.fill_tiles, (rows._replace(**self._batched), self._batch_grid, *codes), self._scratch)
        return codes


class Lines(Rounded):
    """Row by row, so that any rows can be gathered into a tile."""

    def __init__(self, local: LocalPoints, rows: Rows, allowance: float, with_bytes: bool) -> None:
        super().__init__(local, allowance)
        origin, usual, distances = _survey(local, rows, min(512, len(rows.raw) // 128 + 32))
        chunks = -(-local.width // floors.WIDE)
        variances = np.zeros(chunks * floors.WIDE)
        variances[: local.width] = np.einsum("ij,ij->j", usual, usual)
        # A point's widest byte sets the step of all, so chunks that would spoil it take int16.
        widest = variances.reshape(chunks, -1).max(axis=1)
        shorts = round_up(int(np.count_nonzero(widest > _WIDE_SWING * variances.sum() / local.features)), 2)
        if not (with_bytes and HAS_BYTE_DOT) or 2 * shorts > chunks or local.features > 2**16:
            shorts = chunks
        sizes = np.where(np.arange(chunks) < shorts, floors.WIDE // 2, floors.WIDE // 4)
        places = np.empty(chunks, np.int32)
        places[np.argsort(-widest)] = sizes.cumsum() - sizes
        self.words, self.has_bytes = int(sizes.sum()), shorts < chunks
        units = 2.0**20 / max(distances[len(distances) // 2] or distances[-1] or 1, 1e-140)
        self.coding = floors.Coding(origin, units, places, round_up(shorts * floors.WIDE // 2, floors.WIDE))
        self.row_bytes = 4 * (round_up(self.words, floors.WIDE) + floors.FACTS)
        self._scratch = [(local.room(), self.floats()) for _ in range(self._threads)]

    def floats(self) -> np.ndarray:
        return aligned(len(self.coding.places) * floors.WIDE, np.float32)

    def _allocate(self, count: int) -> Codes:
        return aligned((count, round_up(self.words, floors.WIDE)), np.int32), aligned(
            (count, floors.FACTS), np.float32
        )

    def _fill(self, rows: Rows, codes: Codes) -> Codes:
        team.run(floors.round_rows, (rows, self.coding, *codes), self._scratch)
        return codes


def _survey(local: LocalPoints, rows: Rows, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of about `count` rows: the mean without outliers, the others' offsets from it, all sorted distances."""
    points = local.points(
        local.view(rows.raw[:: len(rows.raw) // count + 1].copy().view(ROW_TYPES[rows.kind]))
    )
    points[~(np.abs(points) < 1e140)] = 0
    few = np.sort(points[:: len(points) // 16 + 1], axis=0)
    squares = _squares(points - few[len(few) // 2])
    usual = squares <= 16 * np.sort(squares)[len(points) // 2]
    origin = np.mean(points[usual], axis=0, out=local.room())
    points -= origin
    return origin, points[usual], np.sqrt(np.sort(_squares(points)))


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)
