"""A level never claims that a centre is farther away than it is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_oracles import KINDS, awkward, mixture, squares
from screen_checks import check_pass

from dkm.comm import Comm
from dkm.passes import assign, followers, rounded
from dkm.passes.level_screen import LevelScreen
from dkm.passes.local import pad
from dkm.passes.points import Points
from dkm.passes.screens import levels_suit
from dkm.shard import ArrayShard


def check_levels(screen, rows, centres, labels):
    levels = screen._levels[:, : len(centres)].astype(float)
    levels[np.arange(len(rows)), labels] = 0
    distances = np.sqrt(squares(pad(rows), centres)) * screen._lines.coding.units * screen._per_unit
    assert (distances > screen._lower + levels - 1)[levels > 0].all()


def follow(rows, way, spare=2):
    """Check each pass along these centres. Returns the share of the floors that the last one needed."""
    points = Points.of(ArrayShard(rows, spare=spare), Comm(), "none", "euclidean", 2)
    rows, way = points.normalization.apply(rows), [points.to_working(centres) for centres in way]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: LevelScreen)
        assignment = assign.Assignment(points.local, way[0], points.ledger)
    screen = assignment._follower.screen
    for centres in way:
        check_pass(assignment, points, rows, centres)
        check_levels(screen, rows, centres, assignment.labels)
    in_tiles, _, alone = screen._work()
    return (in_tiles + alone) / len(rows) / len(way[0])


@settings(max_examples=150)
@given(
    kind=st.sampled_from(KINDS),
    features=st.sampled_from([1, 2, 70]),
    varying=st.sampled_from([1, 2, 70]),  # the bounds are tight in few directions
    k=st.sampled_from([1, 2, 20, 64, 65, 150]),
    pace=st.sampled_from([0, 1e-4, 2e-3, 0.02, 0.3]),
    most_due=st.sampled_from([0.0, 0.1, 1.0]),
    spare=st.sampled_from([0.5, 2]),
    seed=st.integers(0, 1000),
)
def test_levels_follow_centres_that_wander_between_rows(
    kind, features, varying, k, pace, most_due, spare, seed
):
    random = np.random.default_rng(seed)
    rows = awkward(kind, random, 301, varying)[:, np.arange(features) % varying]
    start, end = rows[random.integers(len(rows), size=(2, k))]
    paces = pace * random.choice([0, 1, 1, 10], (k, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LevelScreen, "_most_due", lambda _: most_due)
        patch.setattr(rounded, "_SPARE_BYTES", 0)
        patch.setattr(rounded, "_PIECE_BYTES", 2000)
        follow(rows, [start + step * paces * (end - start) for step in (0, 1, 2, 3, 4, 2, 3)], spare)


def test_one_centre_that_jumps_costs_only_its_own_floors():
    rows = mixture(2000, 200, 100, apart=1)
    means = rows.reshape(100, 20, -1).mean(axis=1)
    assert follow(rows, [means, means, np.vstack([rows[-1:], means[1:]])]) < 0.03


@pytest.mark.parametrize(("spare", "k", "suit"), [(0.5, 128, True), (0.5, 1024, False), (2, 1024, True)])
def test_levels_must_fit_beside_the_rounded_rows(monkeypatch, spare, k, suit):
    monkeypatch.setattr(rounded, "_SPARE_BYTES", 0)
    shard = ArrayShard(mixture(1100, 256, 3).astype(np.float32), spare=spare)
    assert levels_suit(Points.of(shard, Comm(), "none", "euclidean", 1).local, k) == suit
