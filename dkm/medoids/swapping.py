"""Medoids among rows that every rank holds, and their swaps. Ranks and threads divide the candidates."""

import numpy as np

from dkm.comm import Comm
from dkm.journal import Journal
from dkm.kernels import swaps, team
from dkm.kernels.swaps import TILE
from dkm.kernels.team import aligned, round_up
from dkm.params import METRICS, PRECOMPUTED

_PATIENCE = 4  # so many offers in a row that earlier swaps have spoilt, and the rest are not worth a try
_LOOKED_UP_ROWS = 64
_MATRIX_FEATURES, _MATRIX_BYTES = 64, 1 << 30  # with fewer features, measuring again beats looking up


class Swaps:
    """`points` has a line a row. If precomputed, that is what each row would cost with it as the medoid."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, metric: str, comm: Comm, threads: int, journal: Journal
    ) -> None:
        self.count, self.weights, self._priced = len(points), weights, 0
        self._comm, self._threads, self._journal = comm, threads, journal
        self._features, room = 0 if metric == PRECOMPUTED else points.shape[1], round_up(self.count, TILE)
        tiles = aligned((room // TILE, self._features, TILE), np.float64)
        for lane in range(min(TILE, self.count)):
            part = points[lane::TILE, : self._features]
            tiles[: len(part), :, lane] = part
        points = np.ascontiguousarray(points, np.float64).view()
        points.flags.writeable = False
        kind = (*METRICS, PRECOMPUTED).index(metric)
        self._space = swaps.Space(kind, points, tiles, np.r_[weights, np.zeros(room - self.count)])
        self._line = aligned(room, np.float64)
        # For each row, the share by which the cost would have changed, when last it was tried as a medoid.
        self.prices = np.zeros(self.count)

    def tabulate(self) -> None:
        """Keep all distances, if that pays and the ranks' copies are not too large. It changes no bit."""
        room = len(self._line)
        if self._features >= _MATRIX_FEATURES and 8 * room * room * self._comm.size <= _MATRIX_BYTES:
            matrix = aligned((room, room), np.float64)
            threads = team.worth(self._threads, room * room * self._features / 32)
            team.run(swaps.fill_matrix, (self._space, matrix), [()] * threads)
            matrix.flags.writeable, self._features = False, 0
            self._space = self._space._replace(metric=swaps.PRECOMPUTED, points=matrix[: self.count])

    def distances_from(self, row: int) -> np.ndarray:
        swaps.find_reach(self._space, row, self._line)
        return self._line[: self.count].copy()

    def seat(self, medoids: np.ndarray) -> None:
        k, slots = len(medoids), round_up(len(medoids), TILE)
        self.medoids, self._by_medoid = np.array(medoids, np.int64), aligned(slots, np.float64)
        tiles = aligned((slots // TILE, self._features, TILE), np.float64)
        by_row = (aligned(len(self._line), kind) for kind in (np.int64, np.int64, np.float64, np.float64))
        self._service = swaps.Service(self.medoids, tiles, *by_row)
        self._rooms = [
            tuple(aligned((lines, TILE), np.float64) for lines in (self._features, k, _LOOKED_UP_ROWS))
            for _ in range(self._threads)
        ]
        swaps.serve(self._space, self._service, self._by_medoid)

    @property
    def distances(self) -> np.ndarray:
        """Of each row from its medoid."""
        return self._service.near[: self.count]

    @property
    def cost(self) -> float:
        return float((self.distances * self.weights).sum())

    def sweep(self, candidates: np.ndarray, allowances: np.ndarray | None = None) -> int:
        """Swap eagerly, a batch of candidates at a time. Returns the number of swaps."""
        allowances = np.zeros(len(candidates)) if allowances is None else allowances
        done = 0
        for batch in self._batches(len(candidates)):
            self._price(candidates[batch])
            done += self._admit(candidates[batch], allowances[batch])
        return done

    def swap_best(self) -> bool:
        """Make the one swap that lowers the cost most, if any does."""
        for batch in self._batches(self.count):
            self._price(np.arange(self.count)[batch])
        self.prices[self.medoids] = np.inf
        # Prices that are equal but for rounding go by row.
        best = np.flatnonzero(self.prices <= self.prices.min() + swaps.ROUNDING)[:1]
        return bool(self._admit(best, np.zeros(1)))

    def _batches(self, count: int) -> list[slice]:
        """Their size is part of the answer, so it must not depend on ranks or threads."""
        size = round_up(max(self.count // 32, 256), 128)
        return [slice(first, first + size) for first in range(0, count, size)]

    def _price(self, candidates: np.ndarray) -> None:
        share = slice(self._comm.rank, None, self._comm.size)
        own, prices = candidates[share].copy(), np.full(len(candidates), -np.inf)
        found = np.empty(round_up(len(own), TILE))
        threads = team.worth(self._threads, len(own) * self.count * (1 + self._features / 16))
        team.run(swaps.price_candidates, (self._space, self._service, own, found), self._rooms[:threads])
        prices[share] = found[: len(own)]
        self.prices[candidates] = self._comm.max(prices) / (self.cost or 1)
        self._priced += len(candidates)
        self._journal.tick("pricing swaps", self._priced)

    def _admit(self, candidates: np.ndarray, allowances: np.ndarray) -> int:
        """Every rank makes the same swaps, each checked against the medoids as they are by then."""
        seated = np.zeros(self.count, bool)
        seated[self.medoids] = True
        margins = self.prices[candidates] - allowances
        offers = np.flatnonzero((margins < -swaps.ROUNDING) & ~seated[candidates])
        offers = offers[np.argsort(margins[offers], kind="stable")]
        rooms = self._line, self._by_medoid
        return swaps.try_swaps(
            self._space, self._service, candidates[offers], allowances[offers], _PATIENCE, *rooms
        )
