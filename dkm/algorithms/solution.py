"""What a method hands back."""

from dataclasses import dataclass

import numpy as np

from dkm.assign import Assignment


@dataclass
class Solution:
    centres: np.ndarray  # padded, in the working space
    history: list[float]
    converged: bool
    assignment: Assignment | None = None  # to these or nearby centres: it makes the last labelling cheap
