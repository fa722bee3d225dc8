import pickle

import method_oracles as oracles
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from dkm import FuzzyCMeans

may_collapse = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@may_collapse
@settings(max_examples=40)
@given(
    st.integers(40, 400),
    st.integers(1, 20),
    st.integers(1, 12),
    st.sampled_from([1.1, 1.5, 2, 2.7, 8, 30]),
    st.booleans(),
)
def test_it_equals_the_oracle(count, features, k, m, weighted):
    rows = oracles.blobs(count, features, 4, seed=count)[0]
    start, weights = rows[:k] + 0.1, np.arange(count) % 4 * 0.3 if weighted else None
    model = FuzzyCMeans(k, fuzziness=m, init=start, max_iter=3, tol=0).fit(rows, sample_weight=weights)
    assert np.allclose(model.cluster_centers_, oracles.fuzzy(rows, start, m, 3, weights), rtol=0, atol=1e-8)
    memberships = oracles.memberships(rows, model.cluster_centers_, m)
    assert np.allclose(model.predict_proba(rows), memberships, rtol=1e-11, atol=1e-250)
    assert np.allclose(model.memberships_, memberships, rtol=0, atol=1e-7)
    objective = (memberships**m * cdist(rows, model.cluster_centers_) ** 2).sum(axis=1)
    assert model.cost_ == pytest.approx(np.sum(objective * (weights if weighted else 1)))


@pytest.mark.parametrize("m", [2, 1.5])
def test_a_row_on_a_centre_belongs_to_it_alone(m):
    rows = oracles.blobs(200, 3, 3)[0]
    model = FuzzyCMeans(3, fuzziness=m, init=rows[:3], max_iter=1).fit(rows)
    assert np.allclose(model.cluster_centers_, oracles.fuzzy(rows, rows[:3], m, 1), rtol=1e-12)
    assert np.array_equal(model.predict_proba(model.cluster_centers_), np.eye(3))


def test_a_far_outlier_costs_the_others_no_precision():
    rows = np.r_[oracles.blobs(500, 2, 2)[0], [[1e12, 1e12]]]
    start = rows[[0, 1, -1]]
    model = FuzzyCMeans(3, init=start, max_iter=4, tol=0).fit(rows)
    assert np.allclose(model.cluster_centers_, oracles.fuzzy(rows, start, 2, 4), rtol=1e-11, atol=0)


def test_a_start_far_from_all_rows_comes_in():
    rows = oracles.blobs(300, 2, 2)[0]
    start = np.array([rows[0] + 0.1, [1e9, 1e9]])
    model = FuzzyCMeans(2, init=start, max_iter=2, tol=0).fit(rows)
    assert np.allclose(model.cluster_centers_, oracles.fuzzy(rows, start, 2, 2), rtol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_25_blobs_in_8_dimensions_give_25_centres(seed):
    rows, _, truth = make_blobs(5000, 8, centers=25, random_state=seed, return_centers=True)
    centres = FuzzyCMeans(25, normalize="zscore").fit(rows).cluster_centers_
    assert cdist(truth, centres).min(axis=1).max() < 1


def test_collapse_is_named_and_the_cure_works():
    rows = oracles.blobs(2000, 60, 6, spread=0.5)[0]
    with pytest.warns(ConvergenceWarning, match=r"collapsed.*--fuzziness 1\.\d+") as caught:
        FuzzyCMeans(6).fit(rows)
    cure = float(str(caught[0].message).split("--fuzziness ")[1].split(",")[0])
    assert pdist(FuzzyCMeans(6, fuzziness=cure).fit(rows).cluster_centers_).min() > 2


def test_the_published_form_starts_from_a_random_partition_and_ends_at_a_fixed_point():
    rows = oracles.blobs(3000, 2, 3)[0]
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        FuzzyCMeans(3, as_published=True, max_iter=1).fit(rows)
    centres = FuzzyCMeans(3, as_published=True, tol=1e-20).fit(rows).cluster_centers_
    assert pdist(centres).min() > 1
    assert np.allclose(oracles.fuzzy(rows, centres, 2, 1), centres, rtol=0, atol=1e-8)


def test_memberships_are_never_those_of_changed_rows():
    rows = oracles.blobs(5000, 8, 2)[0]
    model = FuzzyCMeans(2).fit(rows)
    assert len(pickle.dumps(model)) < rows.nbytes / 4
    rows[17, 3] += 1
    with pytest.raises(AttributeError, match="have changed"):
        _ = model.memberships_


def test_new_rows_must_be_finite():
    model = FuzzyCMeans(2).fit(oracles.blobs(50, 2, 2)[0])
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match="index 1"):
            model.predict_proba([[0, 0], [bad, 0]])
