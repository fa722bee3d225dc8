"""The options of a fit: defaults and range checks, once for the command line and Python."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING

from dkm.errors import InputError

if TYPE_CHECKING:
    import numpy as np

ALGORITHMS = ("lloyd", "liang-tian", "genlin", "pam", "clara", "h-kmeans", "fuzzy")
MEDOID_ALGORITHMS = ("pam", "clara")
NORMALIZATIONS = ("zscore", "minmax", "decimal", "maxabs", "none")
METRICS = ("euclidean", "cosine", "manhattan")
PRECOMPUTED = "precomputed"  # one more metric, for pam in Python
STARTS = ("auto", "k-means++", "random")


@dataclass(frozen=True)
class Params:
    """Everything that decides the answer. Threads, ranks and memory do not."""

    k: int
    algorithm: str = "lloyd"
    normalize: str = "none"
    metric: str = "euclidean"
    as_published: bool = False
    init: str | np.ndarray = "auto"  # a name in STARTS, or centres in original units
    n_init: int = 1
    seed: int = 0
    max_iter: int = 300
    tol: float = 1e-4
    local_k: int | None = None  # genlin: centres that each site sends
    trim: float = 0.05  # h-kmeans: share of rows set aside
    fuzziness: float = 2.0

    def __post_init__(self) -> None:
        _one_of("algorithm", self.algorithm, ALGORITHMS)
        _one_of("normalize", self.normalize, NORMALIZATIONS)
        _one_of("metric", self.metric, (*METRICS, PRECOMPUTED) if self.algorithm == "pam" else METRICS)
        if isinstance(self.init, str):
            _one_of("init", self.init, STARTS)
        _whole("the number of clusters", self.k, 1)
        _whole("n_init", self.n_init, 1)
        _whole("the seed", self.seed, 0)
        _whole("the iteration limit", self.max_iter, 1)
        if self.local_k is not None:
            _whole("the local k", self.local_k, 1)
        if not (isinstance(self.tol, Real) and 0 <= self.tol < math.inf):
            raise InputError(f"tol must be 0 or more, not {self.tol!r}")
        if not (isinstance(self.trim, Real) and 0 <= self.trim <= 0.5):
            raise InputError(f"trim must lie between 0 and 0.5, not {self.trim!r}")
        if not (isinstance(self.fuzziness, Real) and 1 < self.fuzziness < math.inf):
            raise InputError(f"fuzziness must be above 1, not {self.fuzziness!r}")
        if self.metric == "manhattan" and self.algorithm not in MEDOID_ALGORITHMS:
            raise InputError("the manhattan metric needs medoids: choose the algorithm pam or clara")


def _one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")


def _whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
    if int(value) >= 2**64:
        raise InputError(f"{name} must be below 2**64, not {value!r}")
