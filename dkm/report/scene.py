"""What the plots show: a result, its sites, a sample of rows, and the plane in which to look at them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dkm.comm import Comm
from dkm.io.result import Result
from dkm.io.table import Table

_FEWEST_ROWS, _ROWS_PER_CLUSTER, _MOST_ROWS = 6_000, 60, 15_000


class Sites(NamedTuple):
    names: tuple[str, ...]
    ranges: np.ndarray  # the [start, stop) of each one's input rows
    sizes: np.ndarray  # its rows in each cluster


class Sample(NamedTuple):
    values: np.ndarray  # in original units
    labels: np.ndarray
    numbers: np.ndarray | None  # among the fit's input rows; None if these inputs are others
    total: int  # the usable rows that they were drawn from

    @staticmethod
    def of(table: Table, result: Result, comm: Comm, threads: int) -> "Sample":
        """Collective, and whole on rank 0 only."""
        from dkm import labelling
        from dkm.passes import chance
        from dkm.passes.local import LocalPoints

        model, frame = result.fit.model, result.fit.model.normalization
        size = min(max(_FEWEST_ROWS, _ROWS_PER_CLUSTER * len(model.centres)), _MOST_ROWS, table.input_rows)
        wanted = chance.one_per_stratum(0, table.input_rows, size)
        numbers, rows = [wanted[:0]], [wanted[:0]]
        for block in table.row_blocks(ids=False):
            usable = block.start + np.flatnonzero(block.usable)
            places = np.flatnonzero(np.isin(usable, wanted))
            numbers.append(usable[places])
            rows.append(block.span.start + places)
        own = LocalPoints(table.shard, frame.anchor, frame.scale, False, threads).pick(np.concatenate(rows))[
            0
        ]
        labels = labelling.predict(model, own, threads)[0] if len(own) else np.empty(0, np.int32)
        part = own.astype(np.float64), labels, np.concatenate(numbers)
        values, labels, found = map(np.concatenate, zip(*comm.gather(part) or [part], strict=True))
        same = result.inputs and _lengths(result.inputs.ranges) == _lengths(
            [entry[1:] for entry in table.inputs]
        )
        return Sample(values, labels, found if same else None, table.input_rows - table.skipped)


def _lengths(ranges: object) -> list[int]:
    return np.diff(np.asarray(ranges)).ravel().tolist()


class Plane(NamedTuple):
    centres: np.ndarray  # k x 2
    rows: np.ndarray  # the sample's, perhaps none
    titles: tuple[str, str]
    projected: bool


@dataclass(frozen=True)
class Scene:
    result: Result
    features: tuple[str, ...]  # fit to print
    sites: Sites | None
    sample: Sample | None

    @property
    def k(self) -> int:
        return len(self.result.fit.sizes)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.result.fit.sizes / self.result.fit.sizes.sum()

    @cached_property
    def offsets(self) -> np.ndarray:
        """Of the centres from their mean, in normalized units."""
        centres = self.result.fit.model.working_centres
        return centres - self.shares @ centres

    @cached_property
    def telling(self) -> np.ndarray:
        """The features, from the one in which the centres differ most."""
        return np.argsort(-(self.shares @ self.offsets**2), kind="stable")

    @cached_property
    def plane(self) -> Plane:
        model = self.result.fit.model
        values = self.sample.values if self.sample else model.centres[:0]
        if model.params.metric == "cosine" or len(self.features) > 2:
            return self._projection(values)
        if len(self.features) == 2:
            return Plane(model.centres, values, (self.features[0], self.features[1]), False)
        # A lane for each cluster, in which its rows are scattered so that they hide each other less.
        lanes = self.sample.labels if self.sample else np.empty(0)
        rows = np.column_stack([values, lanes + np.random.default_rng(0).uniform(-0.3, 0.3, len(lanes))])
        return Plane(
            np.column_stack([model.centres, range(self.k)]), rows, (self.features[0], "cluster"), False
        )

    def _projection(self, values: np.ndarray) -> Plane:
        """On the principal axes of the centres. Where those span no plane, the rows supply the rest."""
        model = self.result.fit.model
        rows = model.normalization.apply(values)
        if model.params.metric == "cosine":
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
        rows -= self.shares @ model.working_centres
        between = self.offsets * np.sqrt(self.shares)[:, None]
        axes = _principal_axes(between, min(self.k - 1, 2))
        if axes.shape[1] < 2:
            some = rows[:: 1 + len(rows) // 500]
            axes = np.hstack([axes, _principal_axes(some - some @ axes @ axes.T, 2 - axes.shape[1])])
        whole = np.sum(between**2)
        first, second = (
            f"axis {number}"
            + (
                f": {np.sum((between @ axis) ** 2) / whole:.0%} of the centres' variance"
                if whole and number < self.k
                else ""
            )
            for number, axis in enumerate(axes.T, 1)
        )
        return Plane(self.offsets @ axes, rows @ axes, (first, second), True)


def _principal_axes(points: np.ndarray, count: int) -> np.ndarray:
    """As columns, each with its largest entry positive; zeros for those that the points lack."""
    axes = np.zeros((count, points.shape[1]))
    if count and points.any():
        found = np.linalg.svd(points[:: 1 + len(points) // 2000], full_matrices=False).Vh[:count]
        axes[: len(found)] = [axis * np.sign(axis[np.abs(axis).argmax()]) for axis in found]
    return axes.T
