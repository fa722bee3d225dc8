"""Medoids, h-k-means and fuzzy c-means give one process's bits on any ranks."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dkm import FuzzyCMeans, KMeans, KMedoids, fitting
from dkm.errors import InputError
from dkm.params import Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard


def own_span(world, count):
    """Unequal runs; from three ranks up, rank 1 has none."""
    edges = [0, *np.linspace(count // 7, count, max(world.size - 1, 2)).astype(int)]
    if world.size > 2:
        edges.insert(1, count // 7)
    return slice(edges[world.rank], edges[world.rank + 1])


@pytest.mark.parametrize(
    ("model", "count", "weighted"),
    [
        (KMedoids(6, normalize="zscore"), 700, True),
        (KMedoids(3, metric="cosine", as_published=True), 200, False),
        (KMedoids(4, metric="precomputed"), 300, True),
        (KMedoids(4, algorithm="clara", metric="manhattan", max_iter=2), 5500, True),
        (KMedoids(4, algorithm="clara", as_published=True), 900, False),
        (KMeans(4, algorithm="h-kmeans", normalize="minmax"), 9000, True),
        (KMeans(4, algorithm="h-kmeans", as_published=True), 900, False),
        (FuzzyCMeans(4, normalize="zscore"), 3000, False),
        (FuzzyCMeans(4, fuzziness=1.4, as_published=True), 900, True),
    ],
)
def test_the_same_bits_as_one_process(world, model, count, weighted):
    rng, own = np.random.default_rng(0), own_span(world, count)
    rows = (rng.normal(size=(count, 5)) + 4 * rng.normal(size=(7, 5))[np.arange(count) * 7 // count]).round(1)
    rows = cdist(rows, rows) if model.metric == "precomputed" else rows
    weights = rng.integers(4, size=count) * 0.7 if weighted else np.ones(count)

    def outcome(span, comm):
        model.set_params(n_threads=1).fit(
            rows[span], sample_weight=weights[span] if weighted else None, comm=comm
        )
        per_row = [getattr(model, name, None) for name in ("labels_", "outliers_", "memberships_")]
        shared = model.cluster_centers_, model.medoid_indices_, model.cost_, model.inertia_, model.n_iter_
        return *shared, *(values if comm else values[own] for values in per_row if values is not None)

    for together, alone in zip(outcome(own, world), outcome(slice(None), None), strict=True):
        assert np.array_equal(together, alone)


@pytest.mark.parametrize("algorithm", ["pam", "clara", "h-kmeans"])
def test_private_rows_stay_on_their_sites(comm, algorithm):
    shard = ArrayShard(np.random.default_rng(comm.rank).random((20, 2)))
    points = Points.of(shard, comm, "none", "euclidean", 1, private=True)
    with pytest.raises(InputError, match="--share-rows"):
        fitting.fit(points, Params(2, algorithm))
    assert fitting.fit(points, Params(2, "fuzzy")).sizes.sum() == 20 * comm.size
