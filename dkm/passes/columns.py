"""Labelling a column-major array where it lies. Copying it into rows would take longer than the labels."""

import numpy as np

from dkm.kernels import team
from dkm.kernels.columns import label_columns
from dkm.kernels.snapping import TILE
from dkm.kernels.team import aligned, round_up
from dkm.passes.box_screen import box_cycles
from dkm.passes.followers import threads_for
from dkm.passes.grid_screen import GridScreen, scan_cycles
from dkm.passes.local import LocalPoints
from dkm.passes.rounded import Tiled
from dkm.passes.screens import screen_for
from dkm.shard import ROW_TYPES, ArrayShard


def suit(values: np.ndarray, k: int) -> bool:
    by_columns = values.flags.fnc and values.dtype in ROW_TYPES
    shape = len(values), values.shape[1], k
    may_need_boxes = box_cycles(*shape) < 4 * scan_cycles(*shape)  # if the centres crowd
    return by_columns and not may_need_boxes and screen_for(*shape, once=True) is GridScreen


def nearest(
    values: np.ndarray, anchor: np.ndarray, scale: np.ndarray, centres: np.ndarray, threads: int
) -> np.ndarray:
    """As `assign.nearest`, by the Euclidean distance."""
    space = LocalPoints(ArrayShard(values[:0], spare=0), anchor, scale, False, threads)
    screen = GridScreen(space, centres, threads_for(threads, len(values), space.features, len(centres)))
    screen.aim(centres, fresh=True)
    tiles, labels = Tiled(space, values), np.empty(len(values), np.int32)
    run = min(2048, round_up(2**20 // space.features, TILE))  # long, but its tiles should stay in a cache
    drafts = run // TILE, -(-space.features // 2), TILE
    workers = [
        (scratch._replace(found=aligned(run, np.int32)), aligned(drafts, np.int32))
        for scratch in screen.scratch
    ]
    team.run(label_columns, (space.view(values.T), tiles.grid, *screen.coded_for(tiles), labels), workers)
    return labels
