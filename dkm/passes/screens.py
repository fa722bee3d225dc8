"""Choosing the way to label a block. All give the labels of plain float64."""

import numpy as np

from dkm.kernels import direct, team
from dkm.kernels.lanes import HAS_BYTE_DOT
from dkm.kernels.rows import STEP, Rows
from dkm.kernels.team import aligned
from dkm.kernels.totals import Ledger
from dkm.passes.box_screen import BoxScreen, box_cycles
from dkm.passes.grid_screen import MOST_ON_GRID, GridScreen, can_sift, scan_cycles
from dkm.passes.group_screen import GroupScreen, first_lines
from dkm.passes.local import LocalPoints, Selection, values_of
from dkm.passes.rounded import Lines, room_per_row


class NoScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        self._everyone = np.arange(len(centres), dtype=np.int32)
        self.scratch = [aligned((3, local.width + STEP), np.float64) for _ in range(threads)]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._centres, self._fresh = centres, fresh

    def cycles(self) -> float:
        return 0  # too few to count

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        shared = rows, self._centres, self._everyone, labels, self._fresh, ledger
        team.run(direct.label_directly, shared, workers)


Screen = type[NoScreen | BoxScreen | GridScreen | GroupScreen]


def screen_for(rows: int, features: int, k: int, once: bool) -> Screen:
    """Bounds and bytes cost some hundred cycles a row, so they pay only where a scan costs more."""
    if rows * (k + 1) * (features + 32) <= (2_000_000 if once else 100_000) or rows <= 16:
        return NoScreen  # setting one up would take longer than it saves
    if box_cycles(rows, features, k) < scan_cycles(rows, features, k):
        return BoxScreen
    if features > MOST_ON_GRID:
        return GroupScreen
    if once:  # a single pass has no use for bounds
        pays = HAS_BYTE_DOT and features >= 256 and features * k >= 600_000
    else:
        most_centres, most_work = (32, 2_000_000) if HAS_BYTE_DOT else (8, 400_000)  # for the grid
        pays = features >= 32 and k > most_centres and features * features * k >= most_work
    return GroupScreen if pays else GridScreen


def _planes_pay(local: LocalPoints, k: int) -> bool:
    """One or two products a row keep up with memory. Rounding does not, though it is quick for float32."""
    if k not in (2, 3) or not local.plain or local.angular or isinstance(local, Selection):
        return False
    is_single = any(values_of(rows).dtype == np.float32 for _, rows in local.blocks())
    return local.features >= (16 * k if is_single else 8 * (k - 1))


def _is_noise(local: LocalPoints, centres: np.ndarray) -> bool:
    """Whether the usual centre lies hardly farther from a row than its nearest. Bounds then skip little."""
    distances = local.distances(local.sample(min(24, local.rows // 256 + 1)), centres)
    return bool(np.mean(distances.min(axis=1) > 0.8 * np.median(distances, axis=1)) > 0.7)


def _grid_is_quicker(local: LocalPoints, centres: np.ndarray, once: bool) -> bool:
    """Where the shape speaks for groups, but a sample may not."""
    if not local.shard.resident or local.features > MOST_ON_GRID or isinstance(local.rounded, Lines):
        return False
    if once:
        local.rounded = first_lines(local, local.values, centres, 0)
        return not local.rounded.has_bytes
    return len(centres) <= (128 if HAS_BYTE_DOT else 32) and _is_noise(local, centres)


def levels_suit(local: LocalPoints, k: int) -> bool:
    """For short rows a lone pair costs too much. To round rows on each pass would undo the gain."""
    if local.features < 192 or not local.shard.resident or local.labels_once:
        return False
    rounded = local.rounded.row_bytes if isinstance(local.rounded, Lines) else 1.25 * local.features
    return rounded + team.round_up(k, 64) <= room_per_row(local)


def choose_screen(local: LocalPoints, centres: np.ndarray, lasting: bool) -> Screen:
    """Levels take longer to set up than groups, so they are for a `lasting` run."""
    once = local.labels_once
    if once and _planes_pay(local, len(centres)):
        return NoScreen
    screen = screen_for(local.rows, local.features, len(centres), once)
    if screen is GridScreen and isinstance(local.rounded, Lines):
        screen = GroupScreen
    elif screen is GroupScreen and _grid_is_quicker(local, centres, once):
        screen = GridScreen
    if screen is GroupScreen and lasting and levels_suit(local, len(centres)):
        from dkm.passes.level_screen import LevelScreen  # on demand, to shorten the first run's compiling

        return LevelScreen
    return screen


def better_screen(local: LocalPoints, k: int, present: Screen, cycles: float) -> Screen | None:
    """Where centres crowd. Streamed rows have no districts, so the grid sifts what groups would measure."""
    shape = local.rows, local.features, k
    if present is GridScreen and box_cycles(*shape) < cycles:
        return BoxScreen
    if local.shard.resident or present is not GroupScreen or not can_sift(k, local.features):
        return None
    is_finest = isinstance(local.rounded, Lines) and not local.rounded.has_bytes
    return GridScreen if is_finest and scan_cycles(*shape) < cycles else None
