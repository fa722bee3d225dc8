"""The rows of all ranks as one set of points. Methods are collective, and give all ranks the same answer."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.kernels.totals import TALLY, Ledger, add_errors, add_errors_with
from dkm.normalize import Normalization, normalization
from dkm.passes import exact
from dkm.passes.local import NO_LABELS, NO_NUMBERS, LocalPoints, merge_extremes, pad
from dkm.shard import ArrayShard, Shard

HEAVIEST, LIGHTEST = 1e30, 1e-30  # the limits of the largest weight


@dataclass(frozen=True)
class Points:
    """Centres and other points are padded (`local.pad`) and lie in the working space."""

    local: LocalPoints
    comm: Comm
    private: bool  # rows may not leave their rank
    normalization: Normalization
    first: int  # the global number of this rank's first row
    count: int  # of all ranks
    reach: np.ndarray  # the largest magnitude of each feature
    octaves: int  # from the finest value of a feature to its largest
    weight_range: tuple[float, float]  # the least above 0, and the greatest

    @staticmethod
    def of(
        shard: Shard, comm: Comm, normalize: str, metric: str, threads: int, private: bool = False
    ) -> "Points":
        """Summarize the columns, and agree on the normalization."""
        zeros, ones = np.zeros(shard.features), np.ones(shard.features)
        summaries = comm.gather((shard.rows, LocalPoints(shard, zeros, ones, False, threads).extremes()))
        counts, extremes = comm.broadcast(_pool(summaries) if comm.rank == 0 else ([], zeros))
        (low, high, finest, _), weight_range = extremes[:, :-1], (extremes[2, -1], extremes[1, -1])
        octaves = exact.octaves(np.maximum(-low, high), finest)

        def seen_as(frame: Normalization, angular: bool) -> Points:
            local = LocalPoints(shard, frame.anchor, frame.scale, angular, threads)
            reach = ones if angular else np.maximum(-frame.apply(low), frame.apply(high))
            first = sum(counts[: comm.rank])
            return Points(local, comm, private, frame, first, sum(counts), pad(reach), octaves, weight_range)

        def moments(anchor: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mean = seen_as(Normalization(anchor, scale, anchor, low, high), False).mean[0, : shard.features]
            near_mean = np.clip(anchor + mean / scale, low, high)
            centred = seen_as(Normalization(near_mean, scale, near_mean, low, high), False)
            ledger = replace(centred, reach=centred.reach**2, octaves=centred.count.bit_length()).ledger
            squares = centred.means(centred.local.totals(ledger, squared=True), ledger=ledger)[0]
            missed = mean - (near_mean - anchor) * scale
            return mean, np.maximum(squares[0, : shard.features] - missed**2, 0)

        angular = metric == "cosine"
        return seen_as(normalization(normalize, low, high, angular, moments), angular)

    @staticmethod
    def of_centres(centres: np.ndarray, weights: np.ndarray | None, like: "Points") -> "Points":
        """Points of the working space, as the rows of this rank alone."""
        zeros, ones = np.zeros(like.local.features), np.ones(like.local.features)
        local = LocalPoints(ArrayShard(centres, weights), zeros, ones, like.local.angular, like.local.threads)
        frame = Normalization(zeros, ones, zeros, centres.min(axis=0), centres.max(axis=0))
        reach = np.maximum(like.reach, pad(np.abs(centres).max(axis=0)))
        weight_range = (1, 1) if weights is None else (weights.min(), weights.max())
        return Points(local, Comm(), False, frame, 0, len(centres), reach, like.octaves, weight_range)

    @cached_property
    def ledger(self) -> Ledger:
        return self.finer_ledger(0)

    def finer_ledger(self, bits: int) -> Ledger:
        """For weights that may be this many bits lighter than the rows' own."""
        if bits not in self._ledgers:
            lightest, heaviest = self.weight_range
            octaves = self.octaves + exact.octaves(heaviest, lightest) + bits
            self._ledgers[bits] = exact.ledger(self.reach, heaviest, octaves, self.count)
        return self._ledgers[bits]

    @cached_property
    def _ledgers(self) -> dict[int, Ledger]:
        return {}

    @cached_property
    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return self.means(self.local.totals(self.ledger))

    @property
    def mean(self) -> np.ndarray:
        """As one centre."""
        return self._whole[0]

    @property
    def mass(self) -> float:
        return float(self._whole[1][0])

    def pool(self, totals: np.ndarray, ledger: Ledger | None = None) -> np.ndarray:
        """Add up the ranks' totals. Only the columns that can be filled cross the network."""
        if self.comm.size == 1:
            return totals
        limbs = len((ledger or self.ledger).rounders)
        used = np.r_[np.tile(self.reach > 0, limbs), np.ones(TALLY, bool)]
        if ledger is None and self.weight_range == (1, 1):
            used[1 - TALLY : -1] = False
        if used.mean() > 0.95:  # picking them out would take longer than sending the rest
            return self.comm.sum(totals)
        pooled = np.zeros_like(totals)
        pooled[:, used] = self.comm.sum(totals.compress(used, axis=1))
        return pooled

    def means(
        self, totals: np.ndarray, otherwise: np.ndarray | None = None, ledger: Ledger | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's mean and mass, from this rank's totals. One without mass keeps `otherwise`."""
        otherwise = np.zeros((len(totals), self.local.width)) if otherwise is None else otherwise
        return exact.means(self.pool(totals, ledger), ledger or self.ledger, otherwise, self.local.threads)

    def masses(self, totals: np.ndarray) -> np.ndarray:
        """As from `means`, but the sums stay off the network."""
        tallies, ledger = self.comm.sum(totals[:, -TALLY:].copy()), self.ledger
        featureless = ledger._replace(rounders=np.empty((0, 0)))
        return exact.means(tallies, featureless, np.empty((len(totals), 0)), 1)[1]

    def errors(
        self, centres: np.ndarray, labels: np.ndarray = NO_LABELS, squares: np.ndarray = NO_NUMBERS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's weighted sum of squared distances, and its rows. `squares` gets each row's own."""
        ruler = self._error_ruler(centres)
        tallies = self.comm.sum(
            self.local.sweep(
                add_errors,
                (len(centres), TALLY),
                lambda span, rows: (rows, centres, labels[span], squares[span], ruler),
            )
        )
        return exact.read_tallies(tallies, ruler), tallies[:, -1].copy()

    def errors_with(self, candidates: np.ndarray, squares: np.ndarray, keep: bool = False) -> np.ndarray:
        """The inertia if each candidate joined the centres that lie `squares` away. `keep` lets it join."""
        ruler, shape = self._error_ruler(candidates), (len(candidates), TALLY)
        tallies = self.local.sweep(
            add_errors_with, shape, lambda span, rows: (rows, candidates, squares[span], keep, ruler)
        )
        return exact.read_tallies(self.comm.sum(tallies), ruler)

    def _error_ruler(self, centres: np.ndarray) -> np.ndarray:
        farthest = np.sum((self.reach + np.abs(centres).max(axis=0)) ** 2)
        return exact.ruler(2 * farthest * self.weight_range[1], self.count)

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        """Which of these global row numbers are this rank's. Not collective."""
        return (numbers >= self.first) & (numbers < self.first + self.local.rows)

    def take(self, numbers: np.ndarray) -> np.ndarray:
        """The points with these global numbers. Their rows cross the network."""
        distinct, positions = np.unique(numbers, return_inverse=True)
        own = distinct[self.holds(distinct)] - self.first
        points = self.local.points(self.local.view(self.local.pick(own)[0]))
        return pad(np.concatenate(self.comm.allgather(points))[positions])

    def sample(self, values: np.ndarray, weights: np.ndarray) -> "Points":
        """Some of this rank's rows, which stay where they are, with new weights."""
        summary = len(values), weights.min(initial=np.inf, where=weights > 0), weights.max(initial=0)
        counts, lightest, heaviest = zip(*self.comm.allgather(summary), strict=True)
        frame, weight_range = self.normalization, (min(lightest), max(heaviest))
        shard = ArrayShard(values, None if weight_range == (1, 1) and weights.all() else weights)
        local = LocalPoints(shard, frame.anchor, frame.scale, self.local.angular, self.local.threads)
        if self.local.shard.resident:
            rounded = 2 * self.local.rows * self.local.features if self.local.rounded else 0
            local.spare_bytes = min(2 * values.nbytes, self.local.spare_bytes - rounded - values.nbytes)
        first = sum(counts[: self.comm.rank])
        return replace(self, local=local, first=first, count=sum(counts), weight_range=weight_range)

    def alone(self) -> "Points":
        """This rank's rows as if there were no others. Not collective."""
        return replace(self, comm=Comm(), private=False, first=0, count=self.local.rows)

    def to_working(self, centres: np.ndarray) -> np.ndarray:
        return self.local.points(self.local.view(np.ascontiguousarray(centres, np.float64)))

    def as_centres(self, means: np.ndarray) -> np.ndarray:
        """Under the cosine metric a centre is a direction."""
        if not self.local.angular:
            return means
        lengths = np.sqrt((means * means).sum(axis=1, keepdims=True))
        return means / np.where(lengths > 0, lengths, 1)


def _pool(summaries: list[tuple[int, np.ndarray]]) -> tuple[list[int], np.ndarray]:
    counts, parts = [count for count, _ in summaries], [part for _, part in summaries]
    for rank, part in enumerate(parts):
        place = f" on rank {rank}" if len(parts) > 1 else ""
        if part.shape != parts[0].shape:
            raise InputError(
                f"rank {rank} has {part.shape[1] - 1} features, but rank 0 has {parts[0].shape[1] - 1}"
            )
        if (bad := np.flatnonzero(np.isnan(part[3, :-1]))).size:
            raise InputError(f"feature {bad[0] + 1} contains NaN or infinity{place}: drop or fill those rows")
        if np.isnan(part[3, -1]) or part[0, -1] < 0:
            raise InputError(f"a weight{place} is negative, NaN or infinite")
    if not sum(counts):
        raise InputError("there are no rows to cluster")
    extremes = merge_extremes(parts)
    if extremes[1, -1] == 0:
        raise InputError("all weights are zero: at least one weight must be above zero")
    if not LIGHTEST <= extremes[1, -1] <= HEAVIEST:
        raise InputError(
            f"the largest weight is {extremes[1, -1]:g}: rescale it to between {LIGHTEST} and {HEAVIEST}"
        )
    return counts, extremes
