import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shards import InBlocks
from sklearn import metrics

from dkm import fitting
from dkm.choosing.sweep import sweep
from dkm.comm import Comm
from dkm.errors import Stopped
from dkm.journal import SILENT, Journal
from dkm.params import Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard


def points_of(rows, metric="euclidean", weights=None):
    return Points.of(ArrayShard(np.asarray(rows, float), weights), Comm(), "none", metric, 1)


def run(rows, ks, journal=SILENT, **options):
    params = Params(2, **options)
    return sweep(points_of(rows, params.metric), params, list(ks), journal)


def mixture(centres, sizes, seed=0):
    centres = np.repeat(np.asarray(centres, float), sizes, axis=0)
    return centres + np.random.default_rng(seed).normal(size=centres.shape)


@pytest.mark.parametrize("features", [1, 2, 20])
@pytest.mark.parametrize("scale", [1, 40], ids=["whole", "sampled"])
def test_finds_well_separated_clusters_of_unequal_sizes(features, scale):
    centres = np.zeros((6, features))
    centres[:, 0] = [0, 14, 30, 44, 62, 80]
    centres[:, -1] += [0, 4, 0, 4, 0, 4]
    sizes = scale * np.array([600, 300, 150, 80, 40, 25])
    fit, table = run(mixture(centres, sizes), range(2, 10))
    assert table.chosen == 6
    assert fit.sizes.tolist() == sizes.tolist()


def test_groups_of_clusters_are_a_candidate_and_the_clusters_the_choice():
    _, table = run(mixture([[0, 0], [0, 9], [9, 0], [200, 0], [200, 9]], 100), range(2, 9))
    assert (table.chosen, table.votes["silhouette"]) == (5, 2)
    assert table.candidates == [2, 5]
    assert "disagree" in table.agreement and "stand clear" in table.reason


def test_a_far_row_does_not_hide_the_clusters():
    fit, table = run(mixture([[0, 0], [0, 9], [9, 0], [900, 900]], [100, 80, 60, 1]), range(2, 9))
    assert fit.sizes.tolist() == [100, 80, 60, 1]
    assert table.candidates[0] == 2


def test_h_kmeans_sees_the_clusters_among_outliers():
    scattered = np.random.default_rng(0).uniform(-100, 100, (12, 2))
    _, table = run(
        np.r_[mixture([[0, 0], [0, 8], [20, 0]], 150), scattered], range(2, 6), algorithm="h-kmeans"
    )
    assert table.chosen == table.votes["separation"] == 3


def test_noise_in_many_features_never_stands_clear():
    _, table = run(np.random.default_rng(0).normal(size=(100, 1000)), range(2, 13))
    assert "separation" not in table.votes
    assert "weak" in table.cautions[-1]


def test_the_chosen_line_describes_the_fit():
    rows = mixture([[0, 0], [3, 0], [0, 4]], 300)
    fit, table = run(rows, range(1, 7), tol=0)
    line = table.chosen - 1
    assert len(fit.sizes) == fit.model.params.k == table.chosen == 3
    assert table.inertia[line] == fit.inertia
    assert table.inertia[0] == pytest.approx(rows.var(axis=0).sum() * len(rows))
    assert table.silhouette[line] == pytest.approx(metrics.silhouette_score(rows, fit.labels))
    assert table.calinski_harabasz[line] == pytest.approx(metrics.calinski_harabasz_score(rows, fit.labels))
    assert table.davies_bouldin[line] == pytest.approx(metrics.davies_bouldin_score(rows, fit.labels))
    assert fit.converged and (np.diff(fit.sizes) <= 0).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_fit_is_no_worse_than_that_k_alone(seed):
    rows = np.random.default_rng(seed).normal(size=(200, 6))
    fit, _ = run(rows, range(2, 9))
    assert fit.inertia <= fitting.fit(points_of(rows), fit.model.params).inertia


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from(["auto", "random"]),
    st.sampled_from(["lloyd", "liang-tian"]),
    st.sampled_from(["euclidean", "cosine"]),
    st.sampled_from([1, 300]),
    st.booleans(),
)
def test_inertia_never_rises(seed, init, algorithm, metric, max_iter, rounded):
    """Heavy tails, repeated rows, poor starts and runs cut short."""
    rows = np.random.default_rng(seed).standard_cauchy((40, 2))
    options = {"init": init, "algorithm": algorithm, "metric": metric, "max_iter": max_iter, "seed": seed}
    fit, table = run(np.round(rows / 3) if rounded else rows, range(2, 11), **options)
    assert (np.diff(table.inertia) <= 0).all()
    assert fit.inertia == table.inertia[table.chosen - 2]


def test_more_clusters_than_distinct_rows_are_never_chosen():
    fit, table = run(np.repeat([[0.1], [0.7], [5.3]], 10, axis=0), range(2, 8))
    assert table.chosen == 3 and fit.inertia == 0
    assert not table.inertia[1:].any()


def test_equal_rows_give_the_least_k():
    _, table = run(np.ones((10, 2)), range(2, 5))
    assert (table.chosen, table.reason, table.votes) == (2, "no k divides the rows", {})


def test_the_end_of_the_range_is_pointed_out():
    _, table = run(mixture([[0], [10], [20], [30], [40], [50]], 50), [4, 6])
    assert table.cautions == ["6 is the largest k tried, so a wider range may hold a better one."]


def test_rows_in_blocks_give_the_same_bits():
    rows = mixture([[0, 0], [3, 0], [0, 4]], 6000)
    points = Points.of(InBlocks(rows, block_rows=700), Comm(), "none", "euclidean", 2)
    _, table = sweep(points, Params(2), [2, 3, 4, 5])
    np.testing.assert_equal(vars(table), vars(run(rows, range(2, 6))[1]))


class Interrupted(Journal):
    def __init__(self, ticks, recalled):
        self.ticks, self.recalled, self.kept = ticks, recalled, dict(recalled)

    def recall(self, stage):
        return self.recalled.get(stage)

    def keep(self, stage, **state):
        self.kept[stage] = state

    def tick(self, stage, done, limit=None):
        self.ticks -= 1
        if self.ticks == 0:
            raise Stopped


@pytest.mark.parametrize("init", ["auto", "random"])
def test_resumes_to_the_same_bits_from_anywhere(init):
    rows, whole = np.random.default_rng(3).standard_cauchy((300, 2)), Interrupted(-1, {})
    fit, table = run(rows, range(2, 7), whole, init=init)
    ticks = -1 - whole.ticks
    for stop in (*range(1, ticks, ticks // 8), *range(ticks - 4, ticks + 1)):
        with pytest.raises(Stopped):
            run(rows, range(2, 7), first := Interrupted(stop, {}), init=init)
        again, same = run(rows, range(2, 7), second := Interrupted(-1, first.kept), init=init)
        np.testing.assert_equal(vars(same), vars(table))
        np.testing.assert_array_equal(again.model.centres, fit.model.centres)
    assert -1 - second.ticks < ticks / 4, "stopped at the very end, it did its work again"
