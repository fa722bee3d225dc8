"""The scikit-learn estimators. They take the same route as the command line."""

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
from dkm.points import Points
from dkm.shard import ArrayShard

# scikit-learn's names for the fields of Params that have one
_SPELLING = {"k": "n_clusters", "seed": "random_state"}


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """What the estimators share. Each adds its parameters, named as in Params."""

    n_threads: int | None

    def fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None, comm: Any = None
    ) -> Self:
        """Cluster the rows of X. With an mpi4py `comm`, each rank passes its own rows, perhaps none."""
        ranks = wrap(comm)
        with ranks.together():
            values = self._validate(X, reset=True, ensure_min_samples=1 if comm is None else 0)
            shard = ArrayShard(values, _weights(sample_weight, len(values)))
            params = self._params(values, ranks)
            _check_alike(ranks, params, getattr(self, "feature_names_in_", None))
            points = Points.of(shard, ranks, params.normalize, params.metric, self._threads(ranks))
            self._adopt(fitting.fit(points, params))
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
        labeller = self._labeller(X)
        squares = labeller.distances(labeller.labels())[:, 0] ** 2
        weights = _weights(sample_weight, len(squares))
        return -float(np.sum(squares if weights is None else squares * weights))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result file, with this process's labels. It replaces only an earlier result."""
        from dkm.io import result

        check_is_fitted(self)
        stored = getattr(self, "_stored", None) or result.Result(self._fit)
        result.save(replace(stored, features=tuple(getattr(self, "feature_names_in_", stored.features))), path)

    def _adopt(self, fit: Fit, stored: Any = None) -> None:
        self._fit, self._stored, self._n_features_out = fit, stored, len(fit.sizes)
        self.cluster_centers_, self.labels_ = fit.model.centres, fit.labels
        self.inertia_, self.n_iter_ = fit.inertia, fit.iterations

    def _validate(self, X: ArrayLike, **options: Any) -> np.ndarray:
        # The kernels find NaN on their way through the rows, and read most types and need no copy.
        return validate_data(self, X, ensure_all_finite=False, **options)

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
        given = self.get_params()
        options = {
            f.name: given[name] for f in fields(Params) if (name := _SPELLING.get(f.name, f.name)) in given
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
            options["init"] = check_array(init, dtype=np.float64, copy=True, input_name="init")
        if isinstance(options.get("n_init"), str) and options["n_init"] == "auto":
            options["n_init"] = 10 if isinstance(init, str) and init == "random" else 1
        return Params(**options | {"normalize": options["normalize"] or "none"})


class KMeans(Clusterer):
    """Exact k-means, with the same bits on any number of ranks and threads.

    `n_clusters`, `init`, `n_init`, `max_iter`, `tol` and `random_state` mean what they do in scikit-learn,
    and `init="auto"` is dkm's own search. docs/python.md describes the rest.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = Params.init,
        n_init: int | str = "auto",
        max_iter: int = Params.max_iter,
        tol: float = Params.tol,
        random_state: Any = Params.seed,
        algorithm: str = Params.algorithm,
        normalize: str | None = Params.normalize,
        metric: str = Params.metric,
        as_published: bool = Params.as_published,
        local_k: int | None = Params.local_k,
        trim: float = Params.trim,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init, self.max_iter, self.tol = (
            n_clusters,
            init,
            n_init,
            max_iter,
            tol,
        )
        self.random_state, self.algorithm, self.normalize, self.metric = (
            random_state,
            algorithm,
            normalize,
            metric,
        )
        self.as_published, self.local_k, self.trim, self.n_threads = as_published, local_k, trim, n_threads


def load(path: str | os.PathLike[str]) -> Clusterer:
    """The fitted estimator of a result file, from `save` or from the command line."""
    from dkm.io import result

    stored = result.read(path)
    params, kind = stored.fit.model.params, KMeans
    options = {_SPELLING.get(field.name, field.name): getattr(params, field.name) for field in fields(params)}
    estimator = kind(**{name: options[name] for name in kind().get_params() if name in options})
    estimator._adopt(stored.fit, stored)
    estimator.n_features_in_ = estimator.cluster_centers_.shape[1]
    if stored.has_names:
        estimator.feature_names_in_ = np.array(stored.features, object)
    return estimator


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
