import method_oracles as oracles
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_oracles import KINDS, awkward, ordered_squares
from scipy.spatial.distance import cdist
from shards import InBlocks

from dkm import KMeans
from dkm.comm import Comm
from dkm.kernels.trimming import Sketch
from dkm.passes import assign, followers, screens
from dkm.passes.local import pad
from dkm.passes.points import Points
from dkm.search.cutoff import Cutoff
from dkm.search.trimming import Trimming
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


def order_statistic(values, weights, share):
    repeated = np.sort(values.repeat(weights.astype(int)))
    return repeated[-1 - int(round(share * len(repeated), 6))]


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.floats(0, 1e100) | st.sampled_from([1, 1 + 2**-52]), st.integers(1, 5)), min_size=1
    ),
    st.sampled_from([0, 0.05, 0.25, 0.5]),
    st.sampled_from([0.0, 1e-9, 0.3, 1e50]),
)
def test_the_cutoff_is_an_order_statistic_however_rough_the_keys(pairs, share, blur):
    values, weights = np.array(pairs, float).T.copy()
    points = Points.of(ArrayShard(values[:, None], weights), Comm(), "none", "euclidean", 1)
    values = points.normalization.apply(values[:, None])[:, 0]
    cutoff, errors = Cutoff(points, share), blur * np.random.default_rng(0).choice([-1, 0, 1], len(values))
    for centre in (0, values[0], values[0] * 0.9, values[-1], -1000, 0):
        rough = np.maximum(np.abs(values - centre) + errors, 0) ** 2
        keys = (rough.view(np.int64) >> 32).astype(np.int32)
        code = cutoff.of_squares(Sketch(keys, np.zeros(len(keys), np.int32), pad(np.array([[centre]])), blur))
        assert np.int64(code).view(float) == order_statistic((values - centre) ** 2, weights, share)
        assert cutoff.of_keys(keys) == order_statistic(keys, weights, share)


@settings(max_examples=80)
@given(
    screen=st.sampled_from([screens.GridScreen, screens.GridScreen, screens.GroupScreen]),
    kind=st.sampled_from(KINDS),
    count=st.sampled_from([70, 1500, 9000]),
    features=st.sampled_from([1, 2, 5, 40, 100]),
    k=st.sampled_from([1, 3, 20, 150]),
    apart=st.sampled_from([0, 50]),
    seed=st.integers(0, 1000),
)
def test_outliers_and_central_rows_are_those_of_brute_force(screen, kind, count, features, k, apart, seed):
    random = np.random.default_rng(seed)
    rows = awkward(kind, random, count, features) + apart * random.integers(2, size=(count, 1))
    points = Points.of(InBlocks(rows, block_rows=4000), Comm(), "none", "euclidean", 2)
    rows, centres = points.normalization.apply(rows), points.to_working(rows[random.integers(count, size=k)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screen)
        assignment, trimming = assign.Assignment(points.local, centres, points.ledger), Trimming(points, 0.1)
    central = np.full(k, -1)
    for _ in range(4):
        means, labels = trimming.means(assignment, centres), assignment.labels
        squares = ordered_squares(pad(rows) - centres[labels])
        outliers = squares > np.sort(squares)[-1 - count // 10]
        assert np.array_equal(trimming.outliers(slice(None)), outliers)
        distances = ordered_squares(pad(rows) - means[labels])
        members = [np.flatnonzero((labels == cluster) & ~outliers) for cluster in range(k)]
        numbers, found = trimming.central_rows(means, central)
        central = np.array([own[distances[own].argmin()] if len(own) else -1 for own in members])
        assert np.array_equal(numbers, central)
        assert np.array_equal(found[central >= 0], pad(rows[central[central >= 0]]))
        centres = pad(np.where(central[:, None] < 0, centres, pad(rows[central])))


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
