"""Small inputs on which clustering tools are known to fail."""

import numpy as np
import pytest
from kmeans_oracles import mixture, squares
from sklearn.exceptions import ConvergenceWarning

from dkm import KMeans
from dkm.params import NORMALIZATIONS

KMEANS = ["lloyd", "liang-tian", "genlin"]


def column(values, dtype=float):
    return np.array(values, dtype)[:, None]


def test_no_cancellation_far_from_the_origin():
    near = 1e6 + np.array([0, 0.25, 4, 4.25])
    model = KMeans(4).fit(column([*near, *-near], np.float32))
    assert model.inertia_ == 0.125
    assert (model.labels_[::2] == model.labels_[1::2]).all()


def test_counts_beyond_float32():
    model = KMeans(1).fit(np.full((2**24 + 2**20, 1), 3, np.float32))
    assert (model.cluster_centers_[0, 0], model.inertia_, model._fit.sizes[0]) == (3, 0, 17_825_792)


@pytest.mark.parametrize("name", ["none", "zscore", "minmax"])
@pytest.mark.parametrize("far", [1e12, 9.97e36])
def test_a_far_outlier_costs_the_others_no_digits(far, name):
    groups = np.random.default_rng(0).normal([0, 1], 1e-3, (500, 2)).T
    model = KMeans(3, normalize=name).fit(column([*groups.ravel(), far]))
    np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]), [*groups.mean(axis=1), far], rtol=1e-12)


@pytest.mark.parametrize("algorithm", KMEANS)
@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
@pytest.mark.parametrize("values", [[0, 0, 1, 1], [0.1, 0.1, 0.1, 0.7, 0.7, 0.7]])
def test_too_few_distinct_rows(values, init, algorithm):
    with pytest.warns(ConvergenceWarning, match="only 2 rows are distinct"):
        model = KMeans(3, init=init, algorithm=algorithm, tol=0).fit(column(values))
    assert model.inertia_ == 0


def test_an_empty_cluster_is_refilled():
    model = KMeans(3, init=column([100, 110, 1000])).fit(column([100, 101, 110, 111]))
    assert (len(set(model.labels_)), model.inertia_) == (3, 0.5)


@pytest.mark.parametrize("algorithm", KMEANS)
@pytest.mark.filterwarnings("ignore:only . of the")
@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_labels_and_inertia_are_those_of_the_final_centres(max_iter, algorithm):
    for rows, start in [
        (column([1, 2, 3]), column([4, 0, 1])),
        (mixture(500, 2, 9, apart=1), np.eye(5, 2, -1).cumsum(0) + np.arange(5)[:, None]),
    ]:
        model = KMeans(len(start), init=start, max_iter=max_iter, algorithm=algorithm).fit(rows)
        np.testing.assert_array_equal(model.labels_, model.predict(rows))
        assert model.inertia_ == pytest.approx(squares(rows, model.cluster_centers_).min(axis=1).sum())


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_a_constant_column_changes_nothing(name):
    real = mixture(1000, 1, 3)
    alone = KMeans(3, normalize=name).fit(real)
    beside = KMeans(3, normalize=name).fit(np.c_[np.full(1000, 14.62), real])
    np.testing.assert_array_equal(beside.labels_, alone.labels_)
    assert beside.inertia_ == alone.inertia_
    assert (beside.cluster_centers_[:, 0] == 14.62).all()


@pytest.mark.parametrize("name", ["zscore", "minmax", "maxabs"])
@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_a_tiny_or_huge_column_is_scaled_like_any_other(scale, name):
    rows = mixture(300, 2, 4)
    assert (
        KMeans(4, normalize=name).fit(rows * [1, scale]).inertia_
        == KMeans(4, normalize=name).fit(rows).inertia_
    )


def test_weights_count_in_the_inertia():
    assert KMeans(1).fit(column([0, 1]), sample_weight=[2, 2]).inertia_ == 1


@pytest.mark.parametrize(
    ("rows", "weights", "options", "message"),
    [
        (column([0, 1e200, 5]), None, {}, "squares do not fit"),
        (column([0, 1e-200, 5e-200]), None, {}, "squares do not fit"),
        (column([0, np.nan, 5]), None, {}, "NaN"),
        (column([0]), None, {}, "fewer usable rows than clusters"),
        (column([0, 1]), [1, -1], {}, "negative"),
        (column([0, 1]), [0, 0], {}, "zero"),
        (column([0, 1]), None, {"init": [[0, 0], [1, 1]]}, "shape"),
        (column([0, 1]), None, {"init": [[0], [1e200]]}, "initial centres"),
    ],
)
def test_bad_input_is_named(rows, weights, options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2, **options).fit(rows, sample_weight=weights)
