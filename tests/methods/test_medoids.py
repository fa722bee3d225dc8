import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from method_oracles import blobs, cost_after_best_swap, dissimilarities, medoid_cost, published_pam
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from dkm import KMeans, KMedoids

METRICS = ["euclidean", "manhattan", "cosine"]


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("count", "features", "k"), [(150, 3, 1), (131, 11, 5), (90, 2, 50), (101, 70, 3)])
def test_no_single_swap_improves_pam(metric, published, count, features, k):
    rows, weights = blobs(count, features, 4)[0], np.random.default_rng(1).uniform(0.1, 3, count)
    model = KMedoids(k, metric=metric, as_published=published).fit(rows, sample_weight=weights)
    matrix, medoids = dissimilarities(rows, rows, metric), model.medoid_indices_
    assert model.cost_ == pytest.approx(medoid_cost(matrix, medoids, weights), rel=1e-9)
    assert cost_after_best_swap(matrix, medoids, weights) >= model.cost_ * (1 - 1e-9)
    assert np.array_equal(model.cluster_centers_, rows[medoids])
    assert np.array_equal(model.labels_, matrix[:, medoids].argmin(axis=1))
    assert np.array_equal(model.predict(rows), model.labels_)
    assert np.allclose(model.transform(rows), matrix[:, medoids], rtol=1e-9, atol=1e-14)
    assert model.score(rows, sample_weight=weights) == pytest.approx(-model.cost_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=60)
@given(
    arrays(
        float,
        st.tuples(st.integers(4, 40), st.integers(1, 3)),
        elements=st.integers(-3, 3),
        fill=st.nothing(),
    ),
    st.integers(1, 4),
    st.sampled_from(METRICS[:2]),
    st.sampled_from([0, 1e9]),
)
def test_pam_ends_at_a_local_optimum_among_ties_and_repeats(rows, k, metric, offset):
    model = KMedoids(k, metric=metric).fit(rows + offset)
    matrix = dissimilarities(rows, rows, metric)
    assert cost_after_best_swap(matrix, model.medoid_indices_) == pytest.approx(model.cost_)
    assert np.array_equal(model.predict(rows + offset), model.labels_)


@pytest.mark.parametrize("metric", METRICS)
def test_published_pam_follows_the_four_cases_step_by_step(metric):
    rows, start = blobs(45, 3, 4, seed=2)[0], [0, 4, 8, 12]
    steps = list(published_pam(dissimilarities(rows, rows, metric), start))
    assert len(steps) >= 3
    for count, medoids in [*enumerate(steps, 1), (300, steps[-1])]:
        model = KMedoids(4, metric=metric, init=rows[start], as_published=True, max_iter=count).fit(rows)
        assert model.medoid_indices_.tolist() == medoids


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_precomputed_dissimilarities(symmetric, dtype):
    rng = np.random.default_rng(0)
    matrix, weights = rng.random((70, 70)) * (1 - np.eye(70)), rng.uniform(1, 2, 70)
    matrix = (matrix + symmetric * matrix.T).astype(dtype)
    model = KMedoids(4, metric="precomputed").fit(matrix, sample_weight=weights)
    assert cost_after_best_swap(matrix, model.medoid_indices_, weights) == pytest.approx(model.cost_)
    assert np.array_equal(model.labels_, matrix[:, model.medoid_indices_].argmin(axis=1))
    assert np.array_equal(model.predict(matrix[:9]), model.labels_[:9])
    again = KMedoids(4, metric="precomputed", init=model.medoid_indices_[::-1]).fit(
        matrix, sample_weight=weights
    )
    assert np.array_equal(again.medoid_indices_, model.medoid_indices_[::-1])


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.ones((4, 3)), {}, "square"),
        (-np.ones((4, 4)), {}, "Negative"),
        (np.full((4, 4), np.nan), {}, "NaN"),
        (np.ones((4, 4)), {"normalize": "zscore"}, "cannot be normalized"),
        (np.ones((4, 4)), {"algorithm": "clara"}, "need the algorithm pam"),
        (np.ones((4, 4)), {"init": [1, 1]}, "2 different rows"),
    ],
)
def test_bad_precomputed_input_is_refused(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(2, metric="precomputed", **options).fit(matrix)


@pytest.mark.parametrize("metric", METRICS)
def test_keeping_the_distances_changes_no_medoid(metric):
    rows = blobs(333, 64, 9, spread=0.3)[0]
    kept, measured = (KMedoids(7, algorithm=name, metric=metric).fit(rows) for name in ("pam", "clara"))
    assert np.array_equal(kept.medoid_indices_, measured.medoid_indices_)


def test_only_kmedoids_takes_precomputed_dissimilarities():
    with pytest.raises(ValueError, match="KMedoids"):
        KMeans(2, algorithm="pam", metric="precomputed").fit(np.ones((9, 2)))


def test_pam_refuses_a_large_input_and_names_clara():
    with pytest.raises(ValueError, match=r"100,000 rows.*clara"):
        KMedoids(2).fit(np.arange(100_001.0)[:, None])


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize(("algorithm", "repeats"), [("pam", 1), ("clara", 3000)])
def test_too_few_distinct_rows(algorithm, repeats, published):
    with pytest.warns(ConvergenceWarning, match="only 2 rows are distinct"):
        model = KMedoids(3, algorithm=algorithm, as_published=published).fit([[0], [0], [1], [1]] * repeats)
    assert model.cost_ == 0


@pytest.mark.parametrize("algorithm", ["pam", "clara"])
def test_a_row_without_weight_is_no_medoid(algorithm):
    rows, weights = np.r_[-1, -1.1, 0, 1, np.zeros(5000)][:, None], np.r_[1, 0.9, 0, 1.5, np.zeros(5000)]
    assert KMedoids(1, algorithm=algorithm).fit(rows, sample_weight=weights).medoid_indices_.tolist() == [0]


def test_a_row_without_direction_is_no_medoid():
    assert 6 not in KMedoids(2, metric="cosine").fit(np.r_[np.eye(6), np.zeros((1, 6))]).medoid_indices_


def test_medoids_keep_their_very_values_under_normalization():
    rows = blobs(200, 5, 3)[0] * 0.1 + 7.3
    model = KMedoids(3, normalize="zscore").fit(rows)
    assert np.array_equal(model.cluster_centers_, rows[model.medoid_indices_])


@pytest.mark.parametrize("metric", METRICS)
def test_clara_comes_within_a_percent_of_pam(metric):
    noise = np.random.default_rng(0).normal(size=(4 * 1797, 16))
    rows = np.tile(load_digits().data[:, 2::4], (4, 1)) + noise
    clara, pam = (KMedoids(8, algorithm=name, metric=metric).fit(rows) for name in ("clara", "pam"))
    distances = dissimilarities(rows, rows[clara.medoid_indices_], metric)
    assert clara.cost_ == pytest.approx(distances.min(axis=1).sum())
    assert np.array_equal(clara.labels_, distances.argmin(axis=1))
    assert clara.cost_ <= 1.01 * pam.cost_


def test_clara_finds_a_small_far_cluster():
    rows = blobs(200_000, 2, 3)[0]
    rows[1000:1005] += 1e5
    assert np.bincount(KMedoids(4, algorithm="clara").fit(rows).labels_)[-1] == 5


def test_published_clara_keeps_the_best_of_its_samples_local_optima(monkeypatch):
    from dkm.medoids import distributed as medoids

    rows, samples, choose = blobs(600, 3, 4)[0], [], medoids.choose

    def watched(points, sample, *others):
        centres, found = choose(points, sample, *others)
        samples.append((sample.numbers, found.medoids))
        return centres, found

    monkeypatch.setattr(medoids, "choose", watched)
    model = KMedoids(4, algorithm="clara", as_published=True).fit(rows)
    matrix, best = dissimilarities(rows, rows, "euclidean"), None
    assert [len(numbers) for numbers, _ in samples] == [48] * 5
    for numbers, found in samples:
        assert best is None or np.isin(best, numbers).all()
        assert not list(published_pam(matrix[np.ix_(numbers, numbers)], np.searchsorted(numbers, found)))
        best = found if best is None or medoid_cost(matrix, found) < medoid_cost(matrix, best) else best
    assert sorted(model.medoid_indices_) == sorted(best)
