"""dkm.KMedoids."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.estimators.clusterer import Clusterer, weighted_sum
from dkm.model import Fit
from dkm.params import MEDOID_ALGORITHMS, PRECOMPUTED, Params


class KMedoids(Clusterer):
    """Clusters around rows, by `algorithm="pam"` or, at any size, `"clara"`.

    `metric` is "euclidean", "manhattan", "cosine", or "precomputed" for a square matrix of dissimilarities.
    `medoid_indices_` are the medoids' rows, and `cost_` the sum of dissimilarities that they minimize.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = Params.metric,
        algorithm: str = "pam",
        init: Any = Params.init,
        n_init: int = Params.n_init,
        max_iter: int = Params.max_iter,
        random_state: Any = Params.seed,
        normalize: str | None = Params.normalize,
        as_published: bool = Params.as_published,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters, self.metric, self.algorithm = n_clusters, metric, algorithm
        self.init, self.n_init, self.max_iter, self.random_state = init, n_init, max_iter, random_state
        self.normalize, self.as_published, self.n_threads = normalize, as_published, n_threads

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster of each row. If precomputed, X has each row's dissimilarities from all fitted rows."""
        if self.metric != PRECOMPUTED:
            return super().predict(X)
        return self._look_up(X).argmin(axis=1).astype(np.int32)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The dissimilarity of each row from each medoid, in normalized units."""
        return self._look_up(X) if self.metric == PRECOMPUTED else self._labeller(X).distances()

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The cost of X, negated so that more is better."""
        own = self._look_up(X).min(axis=1) if self.metric == PRECOMPUTED else self._own_distances(X)
        return -weighted_sum(own, sample_weight)

    def _look_up(self, X: ArrayLike) -> np.ndarray:
        from dkm.estimators.precomputed import checked

        check_is_fitted(self)
        return checked(self._validate(X, reset=False))[:, self.medoid_indices_].astype(np.float64)

    def _params(self, values: np.ndarray, ranks: Comm) -> Params:
        if self.algorithm not in MEDOID_ALGORITHMS:
            raise InputError(f"algorithm must be pam or clara, not {self.algorithm!r}")
        if self.metric == PRECOMPUTED and (self.algorithm != "pam" or self.normalize not in (None, "none")):
            raise InputError("precomputed dissimilarities need the algorithm pam, and cannot be normalized")
        return super()._params(values, ranks)

    def _given_start(self, init: Any) -> np.ndarray:
        return np.array(init) if self.metric == PRECOMPUTED else super()._given_start(init)

    def _cluster(self, values: np.ndarray, weights: np.ndarray | None, params: Params, ranks: Comm) -> Fit:
        if params.metric != PRECOMPUTED:
            return super()._cluster(values, weights, params, ranks)
        from dkm.estimators import precomputed

        return precomputed.fit(values, weights, params, ranks, self._threads(ranks))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == PRECOMPUTED
        return tags
