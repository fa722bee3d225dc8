import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_oracles import KINDS, awkward
from screen_checks import brute_force, check_pass, check_some_steps

import dkm
from dkm.comm import Comm
from dkm.passes import assign, box_screen, followers
from dkm.passes.box_screen import BoxScreen
from dkm.passes.grid_screen import GridScreen
from dkm.passes.local import LocalPoints, Selection, pad
from dkm.passes.points import Points
from dkm.shard import ROW_TYPES, ArrayShard


def plain(rows, threads=1, **options):
    zeros = np.zeros(rows.shape[1])
    return LocalPoints(ArrayShard(rows, **options), zeros, zeros + 1, False, threads)


@pytest.fixture(scope="class")
def only_boxes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: BoxScreen)
        patch.setattr(box_screen, "_ROWS_PER_CELL", 20)  # so that few rows still fill many cells and runs
        yield


@pytest.mark.usefixtures("only_boxes")
class TestAgainstFloat64:
    @settings(max_examples=120)
    @given(
        kind=st.sampled_from(KINDS),
        count=st.integers(1, 2000),
        features=st.integers(1, 4),
        k=st.sampled_from([1, 2, 17, 192, 193, 1000]),
        seed=st.integers(0, 1000),
    )
    def test_labels_and_totals_follow_moving_centres(self, kind, count, features, k, seed):
        random = np.random.default_rng(seed)
        rows = awkward(kind, random, count, features)
        points = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 1)
        check_some_steps(points, points.normalization.apply(rows), rows[random.integers(count, size=k)])

    @settings(max_examples=80)
    @given(features=st.integers(1, 4), step=st.sampled_from([1, 0.1, 1e-170]), seed=st.integers(0, 1000))
    def test_rows_between_the_points_of_a_lattice(self, features, step, seed):
        """They tie across boxes, or with a step of 0.1 differ by the order in which terms are added."""
        random, side = np.random.default_rng(seed), round(400 ** (1 / features))
        centres = pad(2 * step * random.integers(side, size=(500, features)))
        rows = step * random.integers(-2, 2 * side + 2, (1500, features)).astype(float)
        np.testing.assert_array_equal(assign.nearest(plain(rows), centres), brute_force(rows, centres))

    @pytest.mark.parametrize("dtype", ROW_TYPES)
    def test_some_rows_of_every_type_on_two_threads(self, dtype):
        random = np.random.default_rng(0)
        rows, centres = (
            random.uniform(0, 127, (20_001, 3)).astype(dtype),
            pad(random.uniform(0, 127, (300, 3))),
        )
        chosen = np.flatnonzero(random.random(len(rows)) < 0.6)
        labels = followers.Undivided(Selection(plain(rows, 2), chosen), centres, None, False)
        labels.update(centres)
        np.testing.assert_array_equal(labels.labels, brute_force(rows[chosen], centres))

    @pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
    def test_a_row_without_a_square_gets_no_label_and_spoils_no_other(self, bad):
        rows = np.random.default_rng(0).normal(size=(3000, 3))
        centres = pad(rows[:400])
        expected = brute_force(rows, centres)
        rows[::7, 0] = rows[::11, 2] = bad
        expected[::7] = expected[::11] = -1
        np.testing.assert_array_equal(assign.nearest(plain(rows), centres), expected)


def towns(count, width):
    random = np.random.default_rng(0)
    return random.normal(size=(4, 2))[random.integers(4, size=count)] + width * random.normal(size=(count, 2))


@pytest.mark.parametrize(("width", "screen"), [(1, GridScreen), (3e-4, BoxScreen)])
def test_boxes_take_over_from_the_grid_where_centres_crowd(width, screen):
    rows = towns(100_000, width)
    centres = pad(rows[:300])
    assert type(assign.Assignment(plain(rows, spare=0), centres, None)._follower.screen) is screen
    points = Points.of(ArrayShard(rows[:5000]), Comm(), "none", "euclidean", 2)
    assignment = assign.Assignment(points.local, centres, points.ledger)
    for _ in range(3):
        centres = points.means(check_pass(assignment, points, rows[:5000], centres), centres)[0]
    assert type(assignment._follower.screen) is screen


def test_the_grid_returns_once_the_centres_have_dispersed():
    rows = towns(120_000, 3e-4)
    points = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 2)
    crowded, dispersed = pad(rows[:200]), pad(np.random.default_rng(0).normal(size=(200, 2)))
    assignment, screens = assign.Assignment(points.local, crowded, points.ledger), []
    for centres in (crowded, dispersed, 1.1 * dispersed, crowded):
        totals = assignment.update(centres)
        np.testing.assert_array_equal(assignment.labels[::40], brute_force(rows[::40], centres))
        np.testing.assert_array_equal(totals, points.local.totals(points.ledger, assignment.labels, 200))
        screens.append(type(assignment._follower.screen))
    assert screens == [BoxScreen, GridScreen, GridScreen, BoxScreen]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_default_fit_has_the_same_bits_with_boxes_as_without(metric, monkeypatch):
    rows = towns(30_000, 1e-3)
    with_boxes = dkm.KMeans(200, metric=metric, random_state=0).fit(rows)
    monkeypatch.setattr(box_screen, "SHORT", 0)
    without = dkm.KMeans(200, metric=metric, random_state=0).fit(rows)
    np.testing.assert_array_equal(with_boxes.cluster_centers_, without.cluster_centers_)
    np.testing.assert_array_equal(with_boxes.labels_, without.labels_)
