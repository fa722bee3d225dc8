import numpy as np
import pytest
from sklearn import metrics

from dkm.choosing.sweep import sweep
from dkm.comm import Comm
from dkm.params import Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard


def mixture(count):
    random = np.random.default_rng(0)
    return random.normal(size=(count, 3)) + 5 * np.eye(3)[np.sort(random.integers(3, size=count))]


def run(rows, comm, private=False):
    """Rank 0 of several holds no rows."""
    own = (
        np.array_split(rows, comm.size - 1)[comm.rank - 1][: len(rows) * comm.rank] if comm.size > 1 else rows
    )
    fit, table = sweep(
        Points.of(ArrayShard(own), comm, "none", "euclidean", 1, private), Params(2), [2, 3, 4]
    )
    return np.concatenate(comm.allgather(fit.labels)), table


@pytest.mark.parametrize("count", [500, 30_000])
def test_a_sweep_has_the_bits_of_one_rank(comm, count):
    labels, table = run(mixture(count), comm)
    alone, expected = run(mixture(count), Comm())
    np.testing.assert_array_equal(labels, alone)
    np.testing.assert_equal(vars(table), vars(expected))


def test_measures_equal_scikit_learns(comm):
    labels, table = run(rows := mixture(500), comm)
    assert (table.chosen, table.silhouette_method, table.silhouette_rows) == (3, "exact", 500)
    assert table.silhouette[1] == pytest.approx(metrics.silhouette_score(rows, labels))
    assert table.calinski_harabasz[1] == pytest.approx(metrics.calinski_harabasz_score(rows, labels))
    assert table.davies_bouldin[1] == pytest.approx(metrics.davies_bouldin_score(rows, labels))


def test_where_rows_may_not_move_the_silhouette_is_centre_based(comm):
    labels, table = run(rows := mixture(500), comm, private=True)
    means = [rows[labels == cluster].mean(axis=0) for cluster in range(3)]
    own, other = np.sort(metrics.pairwise_distances(rows, means))[:, :2].T
    assert (table.chosen, table.silhouette_method) == (3, "centre-based")
    assert table.silhouette[1] == pytest.approx(np.mean(1 - own / other))
