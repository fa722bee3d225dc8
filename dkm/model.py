"""What a fit gives: the frozen model, and what was learnt about the rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dkm.normalize import Normalization
from dkm.params import Params


@dataclass(frozen=True)
class Model:
    """All that labelling new rows needs. It is the same on every rank."""

    params: Params
    normalization: Normalization
    working_centres: np.ndarray  # k x d, in the space of `Normalization.apply`
    centres: np.ndarray  # k x d, in original units


@dataclass(frozen=True)
class Fit:
    """`labels` and `per_row` cover this rank's rows. The rest is the same on every rank."""

    model: Model
    labels: np.ndarray  # int32
    sizes: np.ndarray  # int64 rows per cluster
    errors: np.ndarray  # sum of squared distances per cluster, in normalized units
    inertia: float
    iterations: int
    converged: bool
    history: np.ndarray  # how far the centres moved in each iteration (sum of squares); for medoids the cost
    notes: tuple[str, ...] = ()  # warnings for the user
    # A method's own, such as "outliers": an array, or what computes slices of one on demand.
    per_row: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # a method's own, such as "medoid_rows"

    @property
    def cost(self) -> float:
        """What the method minimizes."""
        return float(self.extras.get("cost", self.inertia))
