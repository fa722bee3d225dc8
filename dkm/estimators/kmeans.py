"""dkm.KMeans."""

from typing import Any

from dkm.estimators.clusterer import Clusterer
from dkm.params import Params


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
