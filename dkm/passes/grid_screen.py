"""Labelling a block on the int16 grid."""

import numpy as np

from dkm.kernels import grid, scoring, sifting, snapping, team
from dkm.kernels.grid_centres import Blur, Coded, GridCentres, code_grid_centres
from dkm.kernels.lanes import NATIVE
from dkm.kernels.rows import Rows
from dkm.kernels.team import aligned, round_up
from dkm.kernels.tiles import PANEL, SUMS
from dkm.kernels.totals import Ledger
from dkm.passes.exact import NO_LEDGER, NO_TOTALS
from dkm.passes.local import NO_LABELS, LocalPoints, select, values_of
from dkm.passes.rounded import Tiled, may_sleep, workbench
from dkm.passes.sleep import Alarms, settles_at_once

MOST_ON_GRID = 4096  # features; a longer tile would leave the cache
_NO_TILES = snapping.Tiles(np.empty((0, 0, 0), np.int32), np.frombuffer(b"", np.uint8).reshape(0, 0), False)


def scan_cycles(rows: int, features: int, k: float) -> float:
    """About what a pass over the grid takes if no row is in doubt."""
    return rows * (3 + features / 8 + k * (features + 6) / 64)


def _span(k: int, features: int) -> int:
    """How many centres share a line of scores. Each row's best line then takes a second look."""
    if k < 96 + 4 * features:
        return 1
    return PANEL * min(max(round((k / 16 / (features + 6)) ** 0.5), 1), 8)


def can_sift(k: int, features: int) -> bool:
    """Sifting needs each centre's score, and a margin for each two. With few features, doubt is rare."""
    return 8 <= features <= MOST_ON_GRID and k <= 1024 and _span(k, features) == 1


def _room_for_centres(slots: int, features: int) -> Coded:
    panels = np.zeros((slots // PANEL, -(-features // 2), PANEL), np.int32)
    return Coded(panels, np.full(slots, scoring.NEVER, np.int32))


def _sieve(k: int) -> sifting.Sieve:
    scores = aligned((round_up(k, PANEL), snapping.TILE), np.int32)
    return sifting.Sieve(scores, np.zeros((k, round_up(k, NATIVE)), np.int32))


class GridScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        k, self._local, self._codes = len(centres), local, np.empty((2, local.width), np.int16)
        self._k, span = k, _span(k, local.features)
        slots = round_up(k, max(span, PANEL))
        self._alike: set[int] = set()  # the first rows of blocks
        self.keys, self.blur = NO_LABELS, 0.0  # see Assignment.sketch
        self._alarms = Alarms(local.rows) if may_sleep(local) and span == 1 and k > 1 else None
        self._last_coded: tuple[np.ndarray, Tiled, Blur] | None = None
        self._labelled = local.rows  # by the last pass
        # To keep the tiles takes as long as two more passes without them.
        is_large = self._alarms and k <= 16 and local.rows * local.features > 2**23 and not local.rounded
        self._unkept_passes = 3 if is_large and settles_at_once(local, centres) else 0
        lines = slots // span if span > 1 else round_up(k, SUMS // snapping.TILE)
        # Long runs spread the wait for their first changed row, but threads should finish together.
        run = max(4, min(2**20 // local.features, local.rows // (32 * threads), 4096) // snapping.TILE)
        run *= snapping.TILE
        sifted = k if can_sift(k, local.features) else 0
        self._coded = (
            np.zeros(k),
            _room_for_centres(slots, local.features),
            _room_for_centres(round_up(sifted, PANEL), local.features),
            np.zeros(k, np.int32),
            np.zeros(k, np.float32),
            np.zeros(k, np.float32),
            np.zeros(k, np.int32),
            np.zeros(k, np.int32),
            np.zeros(slots, np.int32),
            np.arange(lines, 2 * lines, dtype=np.float32),
            span,
        )
        self.scratch = [
            grid.GridScratch(
                local.room(),
                aligned((lines, snapping.TILE), np.int32),
                aligned(snapping.TILE, np.int32),
                aligned(snapping.TILE, np.int32),
                aligned(run, np.int32),
                aligned(run, np.int32),
                aligned(run, np.int32),
                aligned(run, np.int32),
                np.empty(grid.AGENDA + snapping.TILE * (k + 2), np.int32),
                workbench(local),
                _sieve(sifted),
                aligned(2, np.int64),
            )
            for _ in range(threads)
        ]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._centres, self._fresh = GridCentres(centres, *self._coded), fresh
        for scratch in self.scratch:
            scratch.work[:] = 0

    def cycles(self) -> float:
        """About what the next pass will take."""
        return self._cycles(self._labelled)

    def _cycles(self, rows: int) -> float:
        local, (doubts, unlisted) = (
            self._local,
            map(sum, zip(*(own.work.tolist() for own in self.scratch), strict=True)),
        )
        measuring = doubts * (0.3 * local.width + 4) + (doubts - unlisted) * 36
        return scan_cycles(rows, local.features, self._k) + measuring

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        tiles, alarms = self._tiled(span, rows), self._alarms
        centres, blur = self.coded_for(tiles)
        # Shifts cost a square up to 8, and so a distance under 3.
        self.blur = max(self.blur, (blur.of_row + blur.of_centre + 3) / tiles.grid.steps)

        awake = alarms.wake(centres.exact, tiles.grid.steps, self._most_awake(tiles)) if alarms else None
        own, times, kept = labels, alarms.times if alarms else NO_LABELS, _NO_TILES
        if awake is not None:
            rows, own, times = select(rows, awake), labels[awake], np.empty(len(awake), np.int32)
        elif self._unkept_passes:
            self._unkept_passes -= 1
        else:
            kept, tiles.kept = tiles.kept, tiles.kept._replace(filled=True)
        block, outputs = (rows, tiles.batches(rows), tiles.grid, kept), (own, self.keys[span], times)
        shared = *block, centres, blur, *outputs, alarms.now if alarms else 0, self._fresh, ledger
        team.run(grid.label_on_grid, shared, workers)
        self._labelled = len(own)
        if alarms and awake is not None:
            labels[awake], alarms.times[awake] = own, times

    def trial(self, centres: np.ndarray) -> float:
        """The `cycles` of a pass by these centres, judged by a sample of a resident shard."""
        rows, nothing = self._local.sample(256), NO_LABELS
        tiles, labels = self._tiled(slice(0), rows), np.empty(len(rows.raw), np.int32)
        self.aim(centres, fresh=True)
        block = rows, tiles.batches(rows), tiles.grid, _NO_TILES
        shared = *block, *self.coded_for(tiles), labels, nothing, nothing, 0, True, NO_LEDGER
        team.run(grid.label_on_grid, shared, [(NO_TOTALS, self.scratch[0])])
        return self._cycles(len(labels)) * self._local.rows / len(labels)

    def _most_awake(self, tiles: Tiled) -> float:
        """The share of the rows that can be picked out and rounded again in the time of a pass over all."""
        local = self._local
        scan = scan_cycles(1, local.features, self._k)
        every_row = scan + local.width * (0.15 if tiles.kept.filled else 0.5)
        return 0 if len(self.keys) else every_row / (scan + local.width + 55 * len(self.scratch))

    def coded_for(self, tiles: Tiled) -> tuple[GridCentres, Blur]:
        if self._last_coded and self._last_coded[0] is self._centres.exact and self._last_coded[1] is tiles:
            return self._centres, self._last_coded[2]
        root = self._local.features**0.5
        zoom, leaders, moved, radius = code_grid_centres(
            tiles.origin, tiles.grid.steps, root, self._centres, self._codes
        )
        for scratch in self.scratch:  # their margins were those of the last centres
            scratch.sieve.margins[:1] = 0
        # The hundredths cover all floating-point rounding.
        of_row, of_centre = 0.51 * root, (moved + 0.01 * root) / 2**zoom
        diameter = 2.01 * (radius + of_centre)
        blur = Blur(tiles.grid.steps, zoom, leaders, of_row, of_centre, diameter)
        self._last_coded = self._centres.exact, tiles, blur
        return self._centres, blur

    def _tiled(self, span: slice, rows: Rows) -> Tiled:
        """The first block's grid serves all that lie alike: a survey takes half as long as the labels."""
        local = self._local
        if not isinstance(local.rounded, Tiled):
            local.rounded = Tiled(local, local.values if local.shard.resident else values_of(rows))
        if span.start and span.start not in self._alike:
            if not local.rounded.can_replace(own := Tiled(local, values_of(rows))):
                return own
            self._alike.add(span.start)
        return local.rounded
