import numpy as np
import pytest
import sklearn.cluster
from kmeans_oracles import mixture, nearest, normalized, squares

from dkm import KMeans
from dkm.params import NORMALIZATIONS


def assert_same_fit(ours, theirs):
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-9)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)


@pytest.mark.parametrize("limits", [{"tol": 0}, {"tol": 1e-4}, {"tol": 1e-2}, {"max_iter": 3}])
@pytest.mark.parametrize(("count", "features", "k"), [(500, 1, 3), (20_000, 5, 12), (3000, 150, 40)])
def test_equals_scikit_learn_from_the_same_start(count, features, k, limits):
    rows = mixture(count, features, k, apart=0.7)
    options = {"init": np.random.default_rng(1).choice(rows, k, replace=False), "n_init": 1, **limits}
    assert_same_fit(KMeans(k, **options).fit(rows), sklearn.cluster.KMeans(k, **options).fit(rows))


def test_weights_and_an_empty_cluster_go_as_in_scikit_learn():
    rows, weights = mixture(900, 4, 5), np.random.default_rng(0).uniform(0.1, 3, 900)
    options = {"init": np.vstack([rows[:4], np.full(4, 100)]), "n_init": 1, "tol": 0}
    assert_same_fit(
        *(kind(5, **options).fit(rows, sample_weight=weights) for kind in (KMeans, sklearn.cluster.KMeans))
    )


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_a_normalized_fit_is_the_fit_of_normalized_rows(name):
    rows = mixture(800, 4, 4, apart=1) * [1, 1e-9, 300, 0.01] + [5, 0, -2000, 0.5]
    scaled = normalized(rows, name)
    ours = KMeans(4, init=rows[::200], normalize=name).fit(rows)
    theirs = sklearn.cluster.KMeans(4, init=scaled[::200], n_init=1).fit(scaled)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(scaled), rtol=1e-6)
    exact = KMeans(4, init=rows[::200], normalize=name, tol=0).fit(rows)
    means = [rows[exact.labels_ == j].mean(axis=0) for j in range(4)]
    np.testing.assert_allclose(exact.cluster_centers_, means, rtol=1e-12)


@pytest.mark.parametrize(
    ("largest", "divisor"), [(10, 100), (9.99, 10), (1, 10), (0.1, 1), (0.001, 0.01), (0.02, 0.1)]
)
def test_decimal_scaling_takes_the_smallest_power(largest, divisor):
    model = KMeans(1, normalize="decimal").fit([[0], [-largest]])
    assert model.inertia_ == pytest.approx((largest / divisor) ** 2 / 2)


@pytest.mark.parametrize("name", ["none", "zscore"])
def test_cosine_is_spherical_kmeans(name):
    rows = mixture(600, 6, 4) * np.random.default_rng(0).uniform(0.1, 10, (600, 1))
    units = normalized(rows, name)
    units = units / np.linalg.norm(units, axis=1, keepdims=True)
    centres = units[::150]
    for _ in range(50):
        labels = (units @ centres.T).argmax(axis=1)
        sums = np.array([units[labels == j].sum(axis=0) for j in range(4)])
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    model = KMeans(4, init=rows[::150], metric="cosine", normalize=name, tol=0).fit(rows)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(squares(units, centres).min(axis=1).sum())


def test_weights_equal_repeated_rows():
    rows, counts = mixture(300, 3, 6, apart=1.5), np.random.default_rng(0).integers(4, size=300)
    weighted, repeated = KMeans(6).fit(rows, sample_weight=counts), KMeans(6).fit(rows.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-12)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_clusters_are_numbered_by_falling_size_and_ties_go_to_the_first(init):
    for seed in range(10):
        rows = np.random.default_rng(seed).integers(5, size=(60, 2))
        model = KMeans(6, init=init, n_init=1, max_iter=1, random_state=seed).fit(rows)
        np.testing.assert_array_equal(model.labels_, nearest(rows, model.cluster_centers_))
        ranking = list(
            zip(-np.bincount(model.labels_, minlength=6), model.cluster_centers_.tolist(), strict=True)
        )
        assert ranking == sorted(ranking)


def test_layout_type_and_threads_do_not_change_the_bits():
    rows = (mixture(40_000, 6, 7, apart=1) * 10).round()
    reference = KMeans(7, n_threads=1).fit(rows)
    forms = [
        rows.astype(">f4"),
        rows.astype(np.int16),
        np.asfortranarray(rows),
        rows.repeat(2, axis=1)[:, ::2],
    ]
    for form in forms:
        model = KMeans(7, n_threads=3).fit(form)
        assert (model.inertia_, model.cluster_centers_.tobytes()) == (
            reference.inertia_,
            reference.cluster_centers_.tobytes(),
        )
