import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from dkm.choosing import measures
from dkm.comm import Comm
from dkm.passes import chance
from dkm.passes.points import Points
from dkm.shard import ArrayShard


def measure(rows, labels, weights=None, metric="euclidean", threads=1):
    labels, k = np.asarray(labels, np.int32), max(labels) + 1
    points = Points.of(ArrayShard(np.asarray(rows, float), weights), Comm(), "none", metric, threads)
    spread, silhouette = measures.spread(points, labels, k), measures.Silhouette(points, metric, k, 0)
    (value,) = silhouette.of([silhouette.note(labels, spread)])
    return measures.scores(points, spread) | {
        "silhouette": value,
        "basis": (silhouette.method, silhouette.rows),
    }


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(12, 90), st.integers(1, 19), st.integers(2, 11))
def test_measures_equal_scikit_learns(seed, count, features, k):
    """Some clusters are empty, and some have one row."""
    random = np.random.default_rng(seed)
    labels = np.r_[0, 1, random.integers(k, size=count - 2)]
    rows = random.normal(size=(count, features)) + labels[:, None]
    found = measure(rows, labels)
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(rows, labels), abs=1e-7)
    assert found["calinski_harabasz"] == pytest.approx(
        metrics.calinski_harabasz_score(rows, labels), rel=1e-9
    )
    assert found["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(rows, labels), rel=1e-6)
    assert found["basis"] == ("exact", count)


@pytest.fixture
def groups():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=300)
    return random.normal(size=(300, 5)) + 3 * np.eye(5)[labels], labels


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_silhouette_uses_the_metric_of_the_fit(groups, metric):
    expected = metrics.silhouette_score(*groups, metric=metric)
    assert measure(*groups, metric=metric)["silhouette"] == pytest.approx(expected, abs=1e-12)


def test_weights_are_repeated_rows(groups):
    rows, labels = groups
    weights = np.random.default_rng(1).integers(0, 4, len(rows))
    weighted = measure(rows, labels, weights.astype(float))
    repeated = measure(rows.repeat(weights, axis=0), labels.repeat(weights))
    del weighted["basis"], repeated["basis"]
    assert weighted == pytest.approx(repeated, rel=1e-10)


def test_equal_shares_are_no_weights(groups):
    shares, plain = measure(*groups, np.full(300, 1 / 300)), measure(*groups)
    assert shares.pop("basis") == plain.pop("basis")
    assert shares == pytest.approx(plain, rel=1e-10)


def test_a_far_origin_costs_nothing(groups):
    rows, labels = np.round(groups[0] * 64) / 64, groups[1]
    far, near = measure(rows + 2.0**30, labels), measure(rows, labels)
    assert far.pop("basis") == near.pop("basis")
    assert far == pytest.approx(near, rel=1e-6)


def test_many_rows_are_sampled_and_threads_do_not_show():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=40_000)
    rows = random.normal(size=(40_000, 2)) + 3 * labels[:, None]
    found = measure(rows, labels)
    assert found == measure(rows, labels, threads=2)
    assert found["basis"] == ("sampled", 5000)
    sample = chance.one_per_stratum(chance.key(0, "silhouette"), 40_000, 5000)
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(rows[sample], labels[sample]))


@pytest.mark.parametrize("features", [1, 40])
def test_separation_is_in_standard_deviations_whatever_the_features(features):
    rows = np.random.default_rng(0).normal(size=(10_000, features))
    halves = (rows[:, 0] > 0).astype(int)
    assert measure(rows, halves)["separation"] == pytest.approx(2 / np.sqrt(np.pi / 2 - 1), rel=0.04)
    labels = np.arange(10_000) % 2
    rows[:, 0] += 7 * labels
    assert measure(rows, labels)["separation"] == pytest.approx(7, rel=0.04)


def test_one_cluster_has_no_measures():
    found = measure([[0], [1], [5]], [0, 0, 0])
    del found["basis"]
    assert np.isnan(list(found.values())).all()
