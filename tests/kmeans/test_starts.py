import numpy as np
import pytest
import sklearn.cluster
from kmeans_oracles import mixture
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.preprocessing import normalize, scale

from dkm import KMeans
from dkm.comm import Comm
from dkm.journal import SILENT
from dkm.passes import chance
from dkm.passes.local import pad
from dkm.passes.points import Points
from dkm.search import starts
from dkm.search.breathing import sample_for
from dkm.search.polish import cheapest_homes
from dkm.shard import ArrayShard

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        (scale(load_iris().data), 3),
        (scale(load_wine().data), 5),
        (load_digits().data, 10),
        (RANDOM.standard_t(2, (3000, 4)), 12),
        (RANDOM.lognormal(0, 2, (40_000, 3)), 10),
    ],
)
def test_the_default_matches_the_best_of_ten_runs(rows, k):
    ours = np.median([KMeans(k, random_state=seed).fit(rows).inertia_ for seed in range(5)])
    theirs = np.median(
        [sklearn.cluster.KMeans(k, n_init=10, random_state=seed).fit(rows).inertia_ for seed in range(3)]
    )
    assert ours <= theirs * 1.001


@pytest.mark.parametrize("seed", range(5))
def test_every_cell_of_a_grid_gets_its_centre(seed):
    cells = 7.0 * np.indices((8, 8)).reshape(2, -1).T
    rows = cells.repeat(60, axis=0) + np.random.default_rng(0).normal(size=(3840, 2))
    found = KMeans(64, random_state=seed).fit(rows).cluster_centers_
    assert len(np.unique((found / 7).round(), axis=0)) == 64


@pytest.mark.parametrize("seed", range(3))
def test_the_sample_does_not_miss_a_few_far_rows(seed):
    rows = mixture(400_000, 3, 5, apart=10)
    rows[::100_000] += 2000
    assert np.bincount(KMeans(6, random_state=seed).fit(rows).labels_).min() == 4


@pytest.mark.parametrize("weights", [None, 1 + np.arange(100_000) % 3])
def test_the_sample_holds_the_far_rows_that_the_pilot_made_centres(weights):
    rows = np.random.default_rng(0).standard_t(1, (100_000, 12))
    points = Points.of(
        ArrayShard(rows, None if weights is None else 1.0 * weights), Comm(), "none", "euclidean", 2
    )
    lengths = np.linalg.norm(sample_for(points, 34, 0, SILENT)[0].local.values, axis=1)
    np.testing.assert_array_equal(np.sort(lengths)[-100:], np.sort(np.linalg.norm(rows, axis=1))[-100:])


def test_rows_without_weight_take_no_chances_from_the_others():
    rows, mask = mixture(1_000_000, 3, 8), 1.0 * (np.arange(1_000_000) % 10 == 0)
    sizes = [
        sample_for(Points.of(ArrayShard(rows, weights), Comm(), "none", "euclidean", 2), 8, 0, SILENT)[
            0
        ].count
        for weights in (mask, 2 * mask)
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(("metric", "sign"), [("euclidean", 1), ("euclidean", -1), ("cosine", 1)])
def test_rare_words_get_clusters_of_their_own(metric, sign):
    random = np.random.default_rng(0)
    rows = random.random((20_000, 40)) * (random.random((20_000, 40)) < 3 / np.arange(4, 44))
    rows = sign * normalize(rows[rows.any(axis=1)])
    ours = KMeans(27, metric=metric, random_state=0).fit(rows)
    assert np.count_nonzero(np.abs(ours.cluster_centers_).max(axis=0) > 0.33) >= 22
    assert (
        ours.inertia_
        < KMeans(27, metric=metric, init="k-means++", n_init=5, random_state=0).fit(rows).inertia_
    )


def error_within(rows, weights, labels):
    return sum(
        weights[own] @ ((rows[own] - np.average(rows[own], axis=0, weights=weights[own])) ** 2).sum(axis=1)
        for own in (labels == label for label in np.unique(labels))
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_rows_cheapest_home_is_the_best_of_all_its_moves(seed):
    random = np.random.default_rng(seed)
    rows, labels = random.normal(size=(25, 9)), np.minimum(np.arange(25) % 13, 4).astype(np.int32)
    labels[0] = 1  # which leaves one row alone
    weights = random.uniform(0.2, 5, 25) if seed % 2 else np.ones(25)
    means = [np.average(rows[labels == j], axis=0, weights=weights[labels == j]) for j in range(5)]
    local = Points.of(ArrayShard(rows, weights if seed % 2 else None), Comm(), "none", "euclidean", 1).local
    expected = [
        np.argmin([error_within(rows, weights, np.where(np.arange(25) == row, j, labels)) for j in range(5)])
        for row in range(25)
    ]
    assert list(cheapest_homes(local, pad(np.array(means)), np.bincount(labels, weights), labels)) == expected


def test_small_clusters_end_where_few_rows_would_gain_by_moving():
    rows = load_digits().data
    model = KMeans(100, random_state=0).fit(rows)
    sizes, own = np.bincount(model.labels_), model.labels_[:, None] == np.arange(100)
    costs = model.transform(rows) ** 2 * sizes / np.where(own, np.maximum(sizes - 1, 1), sizes + 1)
    assert np.count_nonzero(costs.argmin(axis=1) != model.labels_) < 30


def test_rows_are_drawn_in_proportion_to_odds_and_weight():
    points = Points.of(ArrayShard(np.eye(4), np.array([1, 2, 0, 1.0])), Comm(), "none", "euclidean", 1)
    drawn = starts.draw(points, np.array([1, 3, 5, 3.0]), chance.uniform(chance.key(0), 100_000))
    np.testing.assert_allclose(np.bincount(drawn) / 1e5, [0.1, 0.6, 0, 0.3], atol=0.005)


def test_kmeans_plus_plus_is_as_good_as_scikit_learns():
    rows = mixture(2000, 5, 20)
    ours, theirs = (
        np.mean(
            [
                kind(20, init="k-means++", n_init=1, max_iter=1, random_state=seed).fit(rows).inertia_
                for seed in range(30)
            ]
        )
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    assert ours == pytest.approx(theirs, rel=0.08)


def test_more_runs_keep_the_best():
    rows = mixture(600, 2, 15)
    inertias = [KMeans(15, init="random", n_init=runs).fit(rows).inertia_ for runs in (1, 4, 30)]
    assert inertias[0] >= inertias[1] >= inertias[2] != inertias[0]


@pytest.mark.parametrize(("spare", "has_room"), [(0.5, False), (2, True)])
def test_a_large_sample_and_the_rounded_rows_share_the_spare_room(spare, has_room):
    rows = np.random.default_rng(0).standard_normal((40_000, 600), np.float32)
    points = Points.of(ArrayShard(rows, spare=spare), Comm(), "none", "euclidean", 2)
    sample = sample_for(points, 3, 0, SILENT)[0].local
    assert (points.local.rounded is not None) == has_room
    assert 0 < sample.spare_bytes <= spare * rows.nbytes - sample.rows * rows[0].nbytes
