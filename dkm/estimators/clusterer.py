"""What the estimators share: from scikit-learn's conventions to a fit, and back."""

import os
import warnings
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dkm import fitting
from dkm.comm import Comm, wrap
from dkm.comm.placement import thread_share
from dkm.errors import InputError
from dkm.kernels.team import cores
from dkm.labelling import Labeller
from dkm.model import Fit
from dkm.params import Params
from dkm.passes.local import as_rows
from dkm.passes.points import Points
from dkm.shard import ROW_TYPES, ArrayShard

# scikit-learn's names for the fields of Params that have one
SPELLING = {"k": "n_clusters", "seed": "random_state"}


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Each estimator adds its parameters, named as in Params."""

    algorithm: str
    n_threads: int | None

    def fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None, comm: Any = None
    ) -> Self:
        """Cluster the rows of X. With an mpi4py `comm`, each rank passes its own rows, perhaps none."""
        ranks = wrap(comm)
        with ranks.together():
            values = self._validate(X, reset=True, ensure_min_samples=1 if comm is None else 0)
            weights, params = _weights(sample_weight, len(values)), self._params(values, ranks)
            _check_alike(ranks, params, getattr(self, "feature_names_in_", None))
            self._adopt(self._cluster(values, weights, params, ranks))
        for note in self._fit.notes:
            warnings.warn(note, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster of each row."""
        return self._labeller(X).labels()

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The distance of each row from each centre, in normalized units."""
        return self._labeller(X).distances()

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The inertia of X, negated so that more is better."""
        return -weighted_sum(self._own_distances(X) ** 2, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result file, with this process's labels. It replaces only an earlier result."""
        from dkm.io import result

        check_is_fitted(self)
        stored = getattr(self, "_stored", None) or result.Result(self._whole_fit())
        result.save(
            replace(stored, features=tuple(getattr(self, "feature_names_in_", stored.features))), path
        )

    def _cluster(self, values: np.ndarray, weights: np.ndarray | None, params: Params, ranks: Comm) -> Fit:
        threads = self._threads(ranks)
        shard = ArrayShard(as_rows(values, threads), weights, spare=2)
        return fitting.fit(Points.of(shard, ranks, params.normalize, params.metric, threads), params)

    def _adopt(self, fit: Fit, stored: Any = None) -> None:
        arrays = {name: values for name, values in fit.per_row.items() if isinstance(values, np.ndarray)}
        self._fit, self._stored, self._n_features_out = replace(fit, per_row=arrays), stored, len(fit.sizes)
        self.cluster_centers_, self.labels_ = fit.model.centres, fit.labels
        self.inertia_, self.cost_, self.n_iter_ = fit.inertia, fit.cost, fit.iterations
        # A result of the command line counts skipped rows too, as its labels do.
        rows = stored.medoids.rows if stored and stored.medoids else fit.extras.get("medoid_rows")
        self.medoid_indices_, self.outliers_ = rows, arrays.get("outliers")

    def _whole_fit(self) -> Fit:
        return self._fit

    def _own_distances(self, X: ArrayLike) -> np.ndarray:
        labeller = self._labeller(X)
        return labeller.distances(labeller.labels())[:, 0]

    def _validate(self, X: ArrayLike, **options: Any) -> np.ndarray:
        # The kernels find NaN on their way through the rows, and read most types and need no copy.
        is_ready = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in ROW_TYPES
        return validate_data(self, X, skip_check_array=is_ready, ensure_all_finite=False, **options)

    def _labeller(self, X: ArrayLike) -> Labeller:
        check_is_fitted(self, "cluster_centers_")
        return Labeller(self._fit.model, self._validate(X, reset=False), self._threads(Comm()))

    def _threads(self, ranks: Comm) -> int:
        if self.n_threads is None:
            return cores() if ranks.size == 1 else thread_share(ranks, cores())
        if not isinstance(self.n_threads, Integral) or self.n_threads < 1:
            raise InputError(f"n_threads must be None or a whole number from 1 up, not {self.n_threads!r}")
        return int(self.n_threads)

    def _params(self, values: np.ndarray, ranks: Comm) -> Params:
        given: dict[str, Any] = {"algorithm": self.algorithm} | self.get_params()
        options = {
            f.name: given[name] for f in fields(Params) if (name := SPELLING.get(f.name, f.name)) in given
        }
        if not isinstance(options["seed"], Integral):
            options["seed"] = ranks.broadcast(int(check_random_state(options["seed"]).randint(2**31 - 1)))
        init = options.get("init", "auto")
        if callable(init):
            random_state = check_random_state(options["seed"])
            init = ranks.broadcast(
                init(values, options["k"], random_state=random_state) if ranks.rank == 0 else None
            )
        if not isinstance(init, str):
            options["init"] = self._given_start(init)
        if isinstance(options.get("n_init"), str) and options["n_init"] == "auto":
            options["n_init"] = 10 if isinstance(init, str) and init == "random" else 1
        options["normalize"] = options["normalize"] or "none"
        return Params(**options)

    def _given_start(self, init: Any) -> np.ndarray:
        return check_array(init, dtype=np.float64, copy=True, input_name="init")


def weighted_sum(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    weights = _weights(sample_weight, len(values))
    return float(np.sum(values if weights is None else values * weights))


def _weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    return np.broadcast_to(weights, rows)


def _check_alike(ranks: Comm, params: Params, names: np.ndarray | None) -> None:
    if ranks.size > 1:
        own = [np.asarray(value).tolist() for value in (*vars(params).values(), names)]
        if own != ranks.broadcast(own):
            raise InputError("the parameters or the column names differ from those of rank 0")
