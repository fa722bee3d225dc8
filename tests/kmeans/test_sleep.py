"""A row sleeps only through passes that cannot change its label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_oracles import KINDS, awkward, mixture
from screen_checks import check_pass

from dkm.comm import Comm
from dkm.passes import assign, followers, sleep
from dkm.passes.grid_screen import GridScreen
from dkm.passes.local import pad
from dkm.passes.points import Points
from dkm.shard import ArrayShard


def awake_on_the_way(rows, way):
    """Check each pass along these centres, and return how many rows it labelled."""
    points, counts = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 2), []
    rows, way = points.normalization.apply(rows), [points.to_working(centres) for centres in way]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: GridScreen)
        patch.setattr(GridScreen, "_most_awake", lambda *_: 1)
        assignment = assign.Assignment(points.local, way[0], points.ledger)
        for centres in way:
            check_pass(assignment, points, rows, centres)
            counts.append(assignment._follower.screen._labelled)
    return counts


@settings(max_examples=60)
@given(
    kind=st.sampled_from(KINDS),
    features=st.sampled_from([64, 101]),
    k=st.sampled_from([2, 3, 9, 20]),
    pace=st.sampled_from([0, 1e-4, 0.02, 0.3]),
    seed=st.integers(0, 1000),
)
def test_labels_follow_centres_that_wander_between_rows(kind, features, k, pace, seed):
    random = np.random.default_rng(seed)
    rows = awkward(kind, random, 300, 2)[:, np.arange(features) % 2]
    start, end = rows[random.integers(300, size=(2, k))]
    awake_on_the_way(rows, [start + step * pace * (end - start) for step in range(6)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("pace", [1e-4, 1e-3, 0.05])
def test_rows_wake_in_time_on_the_line_along_which_both_centres_move(dtype, pace):
    places = np.r_[np.linspace(0, 30 * pace, 700), np.linspace(-1, 1, 700), 50]
    line = np.ones(64)  # every feature rounds the same way
    way = [np.outer([step * pace - 0.9, step * pace + 0.9], line) for step in range(12)]
    counts = awake_on_the_way(np.outer(places, line).astype(dtype), way)
    assert counts[0] == len(places) and max(counts[1:]) < len(places) / 2


def test_a_row_outside_the_grid_never_sleeps():
    rows, before = mixture(500, 64, 2, apart=0), np.zeros((2, 64))
    rows[7, :2], before[:, 0] = (1e3, -1e6), (2, -2)
    after = before.copy()
    after[1, 1] = -0.01  # a tiny move, but it wins the far row
    assert 0 < awake_on_the_way(rows, [before, after])[1] < 100


def test_all_wake_before_the_clock_overflows(monkeypatch):
    monkeypatch.setattr(sleep, "_LATEST", 4)
    rows = mixture(500, 64, 2)
    assert awake_on_the_way(rows, [rows[[0, -1]]] * 6) == [500, 0, 0, 0, 0, 500]


@pytest.mark.parametrize(("apart", "k", "expected"), [(6, 2, True), (6, 6, False), (0, 2, False)])
def test_rounded_rows_are_not_kept_for_a_fit_that_settles_at_once(apart, k, expected):
    rows = np.random.default_rng(0).permutation(mixture(66_000, 128, 2, apart=apart).astype(np.float32))
    points, centres = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 2), pad(rows[:k])
    assign.Assignment(points.local, centres, points.ledger).update(centres)
    assert points.local.rounded.kept.filled != expected
