"""The ways to label a block. All give the labels of plain float64."""

import numpy as np

from dkm.kernels import bounds, direct, floors, grid, groups, scoring, sifting, snapping, team
from dkm.kernels.groups import TILE
from dkm.kernels.lanes import HAS_BYTE_DOT, NATIVE
from dkm.kernels.rows import STEP, Rows
from dkm.kernels.team import aligned, round_up
from dkm.kernels.tiles import PANEL, SUMS
from dkm.kernels.totals import Ledger
from dkm.passes.local import NO_LABELS, LocalPoints, values_of
from dkm.passes.rounded import Lines, Tiled, workbench

_MOST_ON_GRID = 4096  # features; a longer tile would leave the cache
_GROUP_SIZE = 32  # centres; a tile must be gathered for each group, which smaller ones would not repay
_RUN_VALUES = 400_000  # the rounded rows of a run stay in the second cache while all groups scan them


class NoScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        self._everyone = np.arange(len(centres), dtype=np.int32)
        self.scratch = [aligned((3, local.width + STEP), np.float64) for _ in range(threads)]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._centres, self._fresh = centres, fresh

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        shared = rows, self._centres, self._everyone, labels, self._fresh, ledger
        team.run(direct.label_directly, shared, workers)


def _span(k: int, features: int) -> int:
    """How many centres share a line of scores. Each row's best line then takes a second look."""
    if k < 96 + 4 * features:
        return 1
    return PANEL * min(max(round((k / 16 / (features + 6)) ** 0.5), 1), 8)


def _sifting_pays(k: int, features: int) -> bool:
    """It needs a margin for each two centres."""
    return 8 <= features <= _MOST_ON_GRID and k <= 256 and _span(k, features) == 1


def _room_for_centres(slots: int, features: int) -> scoring.Coded:
    panels = np.zeros((slots // PANEL, -(-features // 2), PANEL), np.int32)
    return scoring.Coded(panels, np.full(slots, scoring.NEVER, np.int32))


def _sieve(k: int) -> sifting.Sieve:
    scores = aligned((round_up(k, PANEL), snapping.TILE), np.int32)
    return sifting.Sieve(scores, np.zeros((k, round_up(k, NATIVE)), np.int32))


class GridScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        k, self._local, self._codes = len(centres), local, np.empty((2, local.width), np.int16)
        span = _span(k, local.features)
        slots = round_up(k, max(span, PANEL))
        self._alike: set[int] = set()  # the first rows of blocks
        self.keys, self.blur = NO_LABELS, 0.0  # see Assignment.sketch
        lines = slots // span if span > 1 else round_up(k, SUMS // snapping.TILE)
        # Long runs spread the wait for their first changed row, but threads should finish together.
        run = max(4, min(2**20 // local.features, local.rows // (8 * threads), 4096) // snapping.TILE)
        run *= snapping.TILE
        sifted = k if _sifting_pays(k, local.features) else 0
        self._coded = (
            _room_for_centres(slots, local.features),
            _room_for_centres(round_up(sifted, PANEL), local.features),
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
                np.empty(grid.AGENDA + snapping.TILE * (k + 2), np.int32),
                workbench(local),
                _sieve(sifted),
            )
            for _ in range(threads)
        ]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._centres, self._fresh = scoring.GridCentres(centres, *self._coded), fresh

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        tiles = self._tiled(span, rows)
        block, (centres, blur) = (rows, tiles.batches(rows), tiles.grid, tiles.kept), self.coded_for(tiles)
        shared = *block, centres, blur, labels, self.keys[span], self._fresh, ledger
        team.run(grid.label_on_grid, shared, workers)
        # Shifts cost a square up to 6, and so a distance under 3.
        self.blur = max(self.blur, (blur.of_row + blur.of_centre + 3) / tiles.grid.steps)
        tiles.kept = tiles.kept if tiles.kept.filled else tiles.kept._replace(filled=True)

    def coded_for(self, tiles: Tiled) -> tuple[scoring.GridCentres, scoring.Blur]:
        root = self._local.features**0.5
        zoom, moved, radius = scoring.code_grid_centres(
            tiles.origin, tiles.grid.steps, root, self._centres, self._codes
        )
        for scratch in self.scratch:
            scratch.sieve.margins[:1] = 0
        # The hundredths cover all floating-point rounding.
        of_row, of_centre = 0.51 * root, (moved + 0.01 * root) / 2**zoom
        return self._centres, scoring.Blur(
            tiles.grid.steps, zoom, of_row, of_centre, 2.01 * (radius + of_centre)
        )

    def _tiled(self, span: slice, rows: Rows) -> Tiled:
        """The first block's grid serves all that lie alike: a survey takes half as long as the labels."""
        local = self._local
        if not isinstance(local.rounded, Tiled):
            local.rounded = Tiled(local, values_of(rows))
        if span.start and span.start not in self._alike:
            if not local.rounded.can_replace(own := Tiled(local, values_of(rows))):
                return own
            self._alike.add(span.start)
        return local.rounded


class GroupScreen:
    def __init__(self, local: LocalPoints, centres: np.ndarray, threads: int) -> None:
        k, self._local, self._centres = len(centres), local, centres
        self._wasted = 0.0
        most_groups = max(STEP, local.features // 8 // STEP * STEP)
        self._size = max(_GROUP_SIZE, round_up(-(-k // most_groups), PANEL))
        room = round_up(-(-k // self._size), STEP)
        self._members = _group(centres - centres[0], self._size).astype(np.int32)
        self._upper, self._lower = local.shard.per_row(np.float32), local.shard.per_row(np.float32, room)
        self._lines: Lines | None = None
        self._groups: groups.Groups
        run = int(np.clip(min(_RUN_VALUES // local.features, local.rows // (4 * threads)), 8 * TILE, 2048))
        self.scratch = [_group_scratch(local, self._size, run) for _ in range(threads)]

    def aim(self, centres: np.ndarray, fresh: bool) -> None:
        self._before, self._centres, self._fresh, self._aimed = self._centres, centres, fresh, False

    def label(
        self, span: slice, rows: Rows, labels: np.ndarray, ledger: Ledger, workers: list[tuple]
    ) -> None:
        if not self._aimed:
            self._prepare(rows)
        assert self._lines
        for part, piece, codes in self._lines.pieces(rows):
            kept = bounds.Piece(*codes, labels[part], self._upper[span][part], self._lower[span][part])
            team.run(bounds.label_by_groups, (piece, self._groups, kept, self._fresh, ledger), workers)

    def is_crowded(self, centres: np.ndarray) -> bool:
        """Between passes: whether even int16 leaves so much to float64 that the grid's sieve is quicker."""
        local, k = self._local, len(centres)
        if not (self._lines and _sifting_pays(k, local.features)):
            return False
        return (
            self._work()[1] > local.rows * k / 100 and self._lines.doubts(centres, with_bytes=False) > k / 20
        )

    def _work(self) -> np.ndarray:
        """Of the last pass: the groups scanned, and the centres measured."""
        return np.sum([scratch.work for scratch in self.scratch], axis=0)

    def _waste(self, scanned: float, measured: float) -> float:
        """The cycles that bytes cost by leaving more centres to float64, beyond those that they save."""
        return measured * (self._local.width + 60) - scanned * self._size * self._local.width / 150

    def _prepare(self, rows: Rows) -> None:
        """At the start of a pass."""
        local, lines = self._local, self._local.rounded
        self._wasted = wasted = max(0, self._wasted + self._waste(*self._work()))
        for scratch in self.scratch:
            scratch.work[:] = 0
        room = local, values_of(rows), 4 + 4 * self._lower.shape[1]
        if not isinstance(lines, Lines):
            local.rounded = lines = Lines(*room, with_bytes=True)
            if lines.has_bytes:  # foresee the first pass, before any row is rounded
                doubts = lines.doubts(self._centres, with_bytes=True)
                wasted = local.rows * self._waste(len(self._centres) / self._size, doubts)
        if lines.has_bytes and wasted > 2 * local.rows * local.width:
            local.rounded = lines = Lines(*room, with_bytes=False)
        recoded = lines is not self._lines
        arranged = self._arrange(lines) if recoded else self._groups._replace(exact=self._centres)
        groups.code_group_centres(arranged, self._before, recoded, lines.floats())
        self._groups, self._lines, self._aimed = arranged, lines, True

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
            np.zeros(self._lower.shape[1], np.float32),
        )


def _group_scratch(local: LocalPoints, size: int, run: int) -> bounds.GroupScratch:
    facts, tile_facts = aligned((run, NATIVE), np.float32), aligned((NATIVE, TILE), np.float32)
    return bounds.GroupScratch(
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
        np.zeros((run, bounds.MOST_CANDIDATES), np.int32),
        np.zeros((run, bounds.MOST_CANDIDATES), np.float32),
        aligned(2, np.int64),
    )


def _group(centres: np.ndarray, size: int) -> np.ndarray:
    """An order of the centres with each run of `size` close together: halve along the widest axis."""
    if len(centres) <= size:
        return np.arange(len(centres))
    centred = centres - centres.mean(axis=0)
    centred = (centred / (np.abs(centred).max() or 1)).astype(np.float32, copy=False)
    along = np.einsum("ij,j->i", centred, centred[0])
    for _ in range(2):
        along = np.einsum(
            "ij,j->i", centred, np.einsum("ij,i->j", centred, along / (np.abs(along).max() or 1))
        )
    halves = np.split(np.argsort(along), [round_up(len(centres) // 2, size)])
    return np.concatenate([half[_group(centred[half], size)] for half in halves])


def screen_for(rows: int, features: int, k: int, once: bool) -> type[NoScreen | GridScreen | GroupScreen]:
    """Bounds and bytes cost some hundred cycles a row, so they pay only where a scan costs more."""
    if rows * (k + 1) * (features + 32) <= (2_000_000 if once else 100_000) or rows <= 16:
        return NoScreen  # setting one up would take longer than it saves
    if features > _MOST_ON_GRID:
        return GroupScreen
    if once:  # a single pass has no use for bounds
        pays = HAS_BYTE_DOT and features >= 256 and features * k >= 600_000
    else:
        most_centres, most_work = (32, 2_000_000) if HAS_BYTE_DOT else (8, 400_000)  # for the grid
        pays = features >= 32 and k > most_centres and features * features * k >= most_work
    return GroupScreen if pays else GridScreen


def _planes_pay(local: LocalPoints, k: int) -> bool:
    """One or two products a row keep up with memory. Rounding does not, though it is quick for float32."""
    if k not in (2, 3) or not local.plain or local.angular:
        return False
    is_single = any(values_of(rows).dtype == np.float32 for _, rows in local.blocks())
    return local.features >= (16 * k if is_single else 8 * (k - 1))


def choose_screen(
    local: LocalPoints, centres: np.ndarray, threads: int
) -> NoScreen | GridScreen | GroupScreen:
    once = local.shard.resident and not local.shard.spare
    if once and _planes_pay(local, len(centres)):
        return NoScreen(local, centres, threads)
    screen = screen_for(local.rows, local.features, len(centres), once)
    if screen is GridScreen and isinstance(local.rounded, Lines):
        screen = GroupScreen
    if screen is GroupScreen and local.crowded and _sifting_pays(len(centres), local.features):
        screen = GridScreen
    return screen(local, centres, threads)
