"""The integer copies of a block that the screens work on.

Nothing chosen here can change a label, so each rank chooses from its own rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dkm.kernels import floors, snapping, team
from dkm.kernels.lanes import HAS_BYTE_DOT, NATIVE
from dkm.kernels.rows import STEP, Rows
from dkm.kernels.snapping import TILE
from dkm.kernels.team import aligned, round_up
from dkm.passes.local import LocalPoints, Selection, count_of, cut, distances_between, pad

_SPARE_BYTES = 1 << 25
_PIECE_BYTES = 1 << 20  # a thread, and eight at least
_BATCH_VALUES = 640
_WIDE_SWING = 3  # times the mean variance
_NO_SHORTCUT = np.empty((0, 0), np.float32)
Codes = tuple[np.ndarray, np.ndarray]


def room_per_row(local: LocalPoints) -> float:
    """The bytes that a screen may keep for each row of a resident shard: the spare ones, and 4 more."""
    room = (local.spare_bytes + _SPARE_BYTES) / local.shard.rows + 4
    return room - 16 * isinstance(local, Selection)  # a row's district, its number, and its label there


def _rows_to_keep(local: LocalPoints, row_bytes: int, other_bytes: int) -> int:
    if not local.shard.resident or local.labels_once:
        return 0
    return int(local.rows * min(max(room_per_row(local) - other_bytes, 0) / row_bytes, 1))


def may_sleep(local: LocalPoints) -> bool:
    """Short rows are labelled sooner than picked out, and a single pass has no use for alarms."""
    return local.features >= 64 and local.shard.resident and not local.labels_once


def _batch(local: LocalPoints) -> int:
    if local.angular or isinstance(local, Selection) or may_sleep(local):
        return 1
    return min(TILE, 1 << (_BATCH_VALUES // 2 // local.features).bit_length())


def workbench(local: LocalPoints) -> snapping.Workbench:
    return snapping.Workbench(
        aligned(round_up(_batch(local) * local.features, STEP), np.float64),
        aligned((TILE + 2 * NATIVE, local.features), np.int16),  # the last rows are used past their ends
        np.arange(TILE, dtype=np.int32) % max(_batch(local), NATIVE),
        aligned((-(-local.features // 2), TILE), np.int32),
    )


def _radius(distances: np.ndarray, features: int) -> float:
    """The grid should cover nearly all rows, but a few far ones must not make its steps coarse."""
    distances = distances[distances > 0]  # most sparse rows can be the origin itself
    if not len(distances):
        return 0
    first = len(distances) * 9 // 10
    usual, radii = distances[first], 1.35 * distances[first:] - 0.3 * distances[0]
    # The share of rows in doubt grows with features and radius. A row outside costs as much as four of them.
    costs = (features / 8000) * (radii / usual) - np.arange(len(radii)) * (4 / len(distances))
    radius = radii[np.where(radii < 40 * usual, costs, np.inf).argmin()]
    farthest = distances[distances < 40 * usual][-1]
    has_tail = farthest - usual > 2 * (usual - distances[len(distances) // 2])
    # A tail reaches past the sample. Its long rows would meet every centre, but sifting clears up doubt.
    return 4 * radius if has_tail and features >= 256 else radius


class Tiled:
    """A grid for a block, and room for the tiles that the first pass fills."""

    def __init__(self, local: LocalPoints, values: np.ndarray) -> None:
        count = max(64, min(len(values) // 64, 2**15 // local.width, 1024))
        survey = _survey(local, values, count)
        self.origin = survey.origin
        steps = snapping.RADIUS / max(_radius(survey.distances, local.features) or 1.0, 1e-140)
        shortcut = self._shortcut(local, steps) if values.dtype == np.float32 else _NO_SHORTCUT
        anchor, scale, origin = (
            pad(np.tile(each[: local.features], _batch(local)))
            for each in (local.anchor, local.scale, self.origin)
        )
        self._batched: dict[str, Any] = {
            "features": _batch(local) * local.features,
            "anchor": anchor,
            "scale": scale,
        }
        self.grid, words = snapping.Grid(_batch(local), origin, steps, shortcut), -(-local.features // 2)
        count = -(-_rows_to_keep(local, 4 * words, 4 * may_sleep(local)) // TILE)
        tiles = aligned((count, words, TILE), np.int32)
        as_bytes = tiles.view(np.uint8).reshape(count * TILE, 4 * words)
        as_bytes.flags.writeable = False
        self.kept = snapping.Tiles(tiles, as_bytes, False)

    def batches(self, rows: Rows) -> Rows:
        return rows._replace(**self._batched)

    def can_replace(self, other: "Tiled") -> bool:
        """Whether this ball holds the rows that the other was sized by, in steps at most twice as coarse."""
        apart, coarser = np.linalg.norm(self.origin - other.origin), other.grid.steps / self.grid.steps
        return bool(coarser <= 2 and apart * self.grid.steps / snapping.RADIUS + 0.85 / coarser <= 1)

    def _shortcut(self, local: LocalPoints, steps: float) -> np.ndarray:
        """Move the origin onto float32 values, if float32 is then good to a hundredth of a step."""
        anchor, scale, origin = (each[: local.features] for each in (local.anchor, local.scale, self.origin))
        with np.errstate(all="ignore"):
            start, factor = np.array([np.where(scale, anchor + origin / scale, 0), scale * steps], np.float32)
            moved = (start - anchor) * scale
        usable = (np.abs(moved) * steps < 2.0**36) & ((factor > 1e-30) | (scale == 0)) & (factor < 1e30)
        if local.angular or not usable.all() or _squares((moved - origin)[None]) * steps**2 > 1000**2:
            return _NO_SHORTCUT
        self.origin, length = pad(moved), _batch(local) * local.features
        shortcut = aligned((2, round_up(length, snapping.FLOATS)), np.float32)
        shortcut[:, :length] = np.tile([start, factor], _batch(local))
        return shortcut


class Lines:
    """Row by row, so that any rows can be gathered into a tile. Those not kept are rounded on each pass."""

    def __init__(self, local: LocalPoints, values: np.ndarray, other_bytes: int, with_bytes: bool) -> None:
        origin, offsets, usual, distances = _survey(
            local, values, min(512, min(local.rows, len(values)) // 128 + 32)
        )
        chunks = -(-local.width // floors.WIDE)
        variances = np.zeros(chunks * floors.WIDE)
        variances[: local.width] = _squares(offsets[usual].T)
        # A point's widest byte sets the step of all, so chunks that would spoil it take int16.
        widest = variances.reshape(chunks, -1).max(axis=1)
        shorts = round_up(int(np.count_nonzero(widest > _WIDE_SWING * variances.sum() / local.features)), 2)
        if not (with_bytes and HAS_BYTE_DOT) or 2 * shorts > chunks or local.features > 2**16:
            shorts = chunks
        sizes = np.where(np.arange(chunks) < shorts, floors.WIDE // 2, floors.WIDE // 4)
        places = np.empty(chunks, np.int32)
        places[np.argsort(-widest)] = sizes.cumsum() - sizes
        self.words, self.has_bytes = int(sizes.sum()), shorts < chunks
        self._in_bytes = np.repeat(places >= shorts * floors.WIDE // 2, floors.WIDE)[: local.width]
        self._sample = offsets[np.linspace(0, len(offsets) - 1, min(24, local.rows // 1024), dtype=int)]
        units = 2.0**20 / max(distances[len(distances) // 2] or distances[-1] or 1, 1e-140)
        self.coding = floors.Coding(origin, units, places, round_up(shorts * floors.WIDE // 2, floors.WIDE))
        self._scratch = [(local.room(), self.floats()) for _ in range(local.sweep_threads())]
        self.row_bytes = row_bytes = 4 * (round_up(self.words, floors.WIDE) + floors.FACTS)
        self._kept_rows = _rows_to_keep(local, row_bytes, other_bytes)
        self._piece_rows = _PIECE_BYTES * max(len(self._scratch), 8) // row_bytes + 1
        self._kept: Codes | None = None

    def doubts(self, centres: np.ndarray) -> float:
        """About how many centres a scan would leave to float64 for each row."""
        origin, sample = self.coding.origin, self._sample
        with np.errstate(all="ignore"):
            squares = distances_between(centres, sample + origin, len(self._scratch)).T ** 2
            peaks, lengths = np.abs(sample * self._in_bytes).max(axis=1), np.sqrt(_squares(sample))
            errors = (
                np.maximum(peaks / floors.BYTE_STEPS, lengths / floors.SHORT_STEPS)
                * (len(origin) / 12) ** 0.5
            )
            margins = 8 * errors * np.sqrt(_squares(centres[squares.argmin(axis=1)] - origin))
            rivals = (squares <= (squares.min(axis=1) + margins)[:, None]).sum(axis=1)
        return rivals[rivals > 1].sum() / max(len(rivals), 1)

    def floats(self) -> np.ndarray:
        return aligned(len(self.coding.places) * floors.WIDE, np.float32)

    def pieces(self, rows: Rows) -> Iterator[tuple[slice, Rows, Codes]]:
        if kept := self._kept_rows:
            part = rows if kept == count_of(rows) else cut(rows, slice(kept))
            self._kept = self._kept or self._fill(part, self._allocate(kept))
            yield slice(kept), part, self._kept
        passing = None
        for start in range(kept, count_of(rows), self._piece_rows):
            passing = passing or self._allocate(min(self._piece_rows, count_of(rows) - start))
            part = cut(rows, span := slice(start, start + self._piece_rows))
            yield span, part, self._fill(part, passing)

    def _allocate(self, count: int) -> Codes:
        words = aligned((count, round_up(self.words, floors.WIDE)), np.int32)
        return words, aligned((count, floors.FACTS), np.float32)

    def _fill(self, rows: Rows, codes: Codes) -> Codes:
        team.run(floors.round_rows, (rows, self.coding, codes[0][: count_of(rows)], codes[1]), self._scratch)
        return codes


class _Survey(NamedTuple):
    origin: np.ndarray  # the mean without outliers
    offsets: np.ndarray  # from it
    usual: np.ndarray  # True for a row that is no outlier
    distances: np.ndarray  # the offsets' lengths, sorted


def _survey(local: LocalPoints, values: np.ndarray, count: int) -> _Survey:
    """Of about `count` rows."""
    points = local.points(local.sample(count, values))
    points[~(np.abs(points) < 1e140)] = 0
    few = np.sort(points[:: len(points) // 16 + 1], axis=0)
    squares = _squares(points - few[len(few) // 2])
    usual = squares <= 16 * np.sort(squares)[len(points) // 2]
    origin = np.mean(points[usual], axis=0, out=local.room())
    points -= origin
    return _Survey(origin, points, usual, np.sqrt(np.sort(_squares(points))))


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)
