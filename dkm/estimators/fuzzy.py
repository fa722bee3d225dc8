"""dkm.FuzzyCMeans."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from dkm.estimators.clusterer import Clusterer
from dkm.model import Fit
from dkm.params import Params


class FuzzyCMeans(Clusterer):
    """Fuzzy c-means with the exponent m = `fuzziness`. `labels_` and `predict` give the largest membership.

    `memberships_` are computed from the fitted array when they are asked for, so it must not have changed.
    """

    algorithm = "fuzzy"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        fuzziness: float = Params.fuzziness,
        init: Any = Params.init,
        n_init: int = Params.n_init,
        max_iter: int = Params.max_iter,
        tol: float = Params.tol,
        random_state: Any = Params.seed,
        normalize: str | None = Params.normalize,
        metric: str = Params.metric,
        as_published: bool = Params.as_published,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters, self.fuzziness, self.init, self.n_init = n_clusters, fuzziness, init, n_init
        self.max_iter, self.tol, self.random_state, self.normalize = max_iter, tol, random_state, normalize
        self.metric, self.as_published, self.n_threads = metric, as_published, n_threads

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The membership of each row in each cluster."""
        return self._labeller(X).memberships()

    @property
    def memberships_(self) -> np.ndarray:
        """Of this process's fitted rows, as float32."""
        check_is_fitted(self)
        if "memberships" not in (per_row := self._whole_fit().per_row):
            raise AttributeError("the fitted rows have changed or are gone: call predict_proba with them")
        return per_row["memberships"][:]

    def _adopt(self, fit: Fit, stored: Any = None) -> None:
        super()._adopt(fit, stored)
        self._on_demand = (
            None if stored else (fit.per_row["memberships"], fit.per_row["memberships"].digest())
        )

    def _whole_fit(self) -> Fit:
        if self._on_demand and self._on_demand[0].digest() == self._on_demand[1]:
            return replace(self._fit, per_row={"memberships": self._on_demand[0]})
        return self._fit

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no fitted rows."""
        state = super().__getstate__()
        return state | {"_on_demand": None} if "_on_demand" in state else state
