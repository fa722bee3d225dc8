"""From what a file holds to usable rows: missing values, infinities and weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkm.errors import InputError
from dkm.io import means
from dkm.io.readers.source import Part


class Screened(NamedTuple):
    """A part's usable rows."""

    rows: int  # skipped ones included
    usable: np.ndarray | None  # None if all are
    values: np.ndarray
    unfilled: bool  # they still hold NaN, for the mean to replace
    gaps: np.ndarray | None  # missing values in each feature, and last in the weights
    sums: np.ndarray | None  # see `means.exact_sums`
    weights: np.ndarray | None
    classes: np.ndarray | None
    ids: np.ndarray | None  # of skipped rows too


@dataclass(frozen=True)
class Screen:
    features: tuple[str, ...]
    missing: str
    summing: bool  # the means are still to be found

    def __call__(self, path: str, part: Part, values: np.ndarray) -> Screened:
        """Read the part into `values`, and leave its usable rows at their start."""
        weights, classes, ids = part.read(values)
        absent = usable = gaps = None
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            absent = np.isnan(values)
            self._refuse(path, part, np.isinf(values), "is infinite; correct it, or mark it as missing")
            if self.missing == "error":
                self._refuse(path, part, absent, "is missing; fill it in, or give --missing skip or mean")
            gaps = np.append(absent.sum(axis=0), 0)
            usable = ~absent.any(axis=1) if self.missing == "skip" else None
        if weights is not None:
            weights = weights.astype(np.float64)
            unweighed = np.isnan(weights)
            wrong = (weights < 0) | np.isinf(weights) | (unweighed & (self.missing == "error"))
            if wrong.any():
                row = int(wrong.argmax())
                raise InputError(f"{path}, {part.place(row)}: a weight must be 0 or more, not {weights[row]}")
            if unweighed.any():
                gaps = np.zeros(len(self.features) + 1, np.int64) if gaps is None else gaps
                gaps[-1] = unweighed.sum()
                usable = ~unweighed if usable is None else usable & ~unweighed
        sums = means.exact_sums(values) if self.summing else None
        if usable is not None:
            kept = values[usable]
            values = values[: len(kept)]
            values[:] = kept
            weights, classes = (None if extra is None else extra[usable] for extra in (weights, classes))
        unfilled = absent is not None and self.missing == "mean"
        return Screened(part.rows, usable, values, unfilled, gaps, sums, weights, classes, ids)

    def _refuse(self, path: str, part: Part, faults: np.ndarray, complaint: str) -> None:
        if faults.any():
            row, feature = divmod(int(faults.argmax()), len(self.features))
            name = self.features[feature]
            column = name if name.startswith("column ") else f"column {name!r}"
            raise InputError(f"{path}, {part.place(row)}, {column}: the value {complaint}")
