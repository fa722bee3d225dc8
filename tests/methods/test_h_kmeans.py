import method_oracles as oracles
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from dkm import KMeans
from dkm.comm import Comm
from dkm.passes.points import Points
from dkm.search.trimming import Cutoff
from dkm.shard import ArrayShard


def h_kmeans(k, **options):
    return KMeans(k, algorithm="h-kmeans", **options)


@pytest.mark.parametrize("trim", [None, 0, 0.05, 0.29])
@pytest.mark.parametrize("steps", [1, 2, 30])
@pytest.mark.parametrize("features", [2, 19])
def test_it_equals_the_oracle(trim, steps, features):
    rows = oracles.blobs(900, features, 5, spread=1.5)[0]
    start = rows[:5] + 0.01
    model = h_kmeans(5, init=start, max_iter=steps, trim=trim or 0, as_published=trim is None).fit(rows)
    central = oracles.h_kmeans(rows, start, trim, steps)
    labels, outliers = oracles.set_aside(rows, rows[central], trim)
    assert model.medoid_indices_.tolist() == central
    assert np.array_equal(model.cluster_centers_, rows[central])
    assert np.array_equal(model.labels_, labels)
    assert np.array_equal(model.outliers_, outliers)
    squares = ((rows - rows[central][labels]) ** 2).sum(axis=1)
    assert (model.inertia_, model.cost_) == pytest.approx((squares.sum(), squares[~outliers].sum()))


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.floats(0, 1e200) | st.sampled_from([1, 1 + 2**-52]), st.integers(1, 5)), min_size=1
    ),
    st.sampled_from([0, 0.05, 0.25, 0.5]),
)
def test_the_cutoff_is_an_order_statistic_of_the_repeated_values(pairs, share):
    values, weights = np.array(pairs, float).T.copy()
    cutoff = Cutoff(
        Points.of(ArrayShard(np.zeros((len(values), 1)), weights), Comm(), "none", "euclidean", 1), share
    )
    for scaled in (values, values * 0.9, values / 1000, values * 1000):
        repeated = np.sort(scaled.repeat(weights.astype(int)))
        assert cutoff.of(scaled) == repeated[-1 - int(round(share * len(repeated), 6))]


@pytest.mark.parametrize("clumped", [False, True])
@pytest.mark.parametrize(("count", "features", "spread"), [(3000, 2, 40), (12_000, 64, 2)])
def test_outliers_capture_no_centre(count, features, spread, clumped):
    rows, truth = oracles.blobs(count, features, 10, spread=spread)
    rng, far = np.random.default_rng(1), np.arange(count) % 51 == 0
    rows[far] = 100 * spread + rows[far] if clumped else rng.uniform(-300, 300, rows[far].shape) * spread

    def found(model):
        return len(set(cdist(model.cluster_centers_, truth).argmin(axis=0))) == 10

    for seed in range(3):
        model = h_kmeans(10, random_state=seed).fit(rows)
        assert found(model)
        assert model.outliers_[far].all()
        assert model.outliers_.sum() == count // 20
    assert not found(KMeans(10).fit(rows))


def test_weights_count_as_repeated_rows():
    rows, weights = oracles.blobs(300, 3, 4)[0], np.arange(300) % 5
    weighted = h_kmeans(4, init=rows[1:5]).fit(rows, sample_weight=weights)
    repeated = h_kmeans(4, init=rows[1:5]).fit(rows.repeat(weights, axis=0))
    assert np.array_equal(weighted.cluster_centers_, repeated.cluster_centers_)
    assert np.array_equal(weighted.outliers_.repeat(weights), repeated.outliers_)


def test_an_empty_cluster_takes_a_row():
    model = h_kmeans(3, init=[[100], [110], [1000]]).fit([[100], [101], [110], [111]])
    assert (len(set(model.labels_)), model.inertia_) == (3, 1)


def test_too_few_distinct_rows():
    with pytest.warns(match="only 2 rows are distinct"):
        assert h_kmeans(3).fit([[0], [0], [1], [1]]).inertia_ == 0
