"""What a method hands back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dkm.model import Fit
from dkm.passes.assign import Assignment


@dataclass
class Solution:
    centres: np.ndarray  # padded, in the working space
    history: list[float]
    converged: bool
    assignment: Assignment | None = None  # to these or nearby centres: it makes the last labelling cheap
    rows: np.ndarray | None = None  # where centres are rows: their global numbers, or -1 for one that is not
    complete: Callable[[Fit], Fit] | None = None  # adds the method's own findings, once clusters are numbered
