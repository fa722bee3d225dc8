"""Districts change no label and no total, however well or badly their hubs are chosen."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_oracles import KINDS, awkward, mixture, squares
from screen_checks import SCREENS, brute_force, check_pass, check_some_steps

import dkm
from dkm.comm import Comm
from dkm.kernels.homes import Hubs
from dkm.passes import assign, followers, rounded
from dkm.passes.districts import Contenders, Districts, find_hubs
from dkm.passes.local import LocalPoints, pad
from dkm.passes.points import Points
from dkm.shard import ROW_TYPES, ArrayShard


def crowds(count, features, number=5, apart=6.0):
    return np.random.default_rng(0).permutation(mixture(count, features, number, apart=apart))


def as_points(rows, weights=None, normalize="none", metric="euclidean", spare=0.5):
    return Points.of(ArrayShard(rows, weights, spare), Comm(), normalize, metric, 2)


def working_rows(local):
    ((_, rows),) = local.blocks()
    return local.points(rows)


def divide(local, hubs, limit=np.inf):
    ((_, rows),) = local.blocks()
    local.rounded = Districts(local, rows, Hubs(pad(hubs), np.full(len(hubs), limit)))
    return local.rounded


@settings(max_examples=300)
@given(
    kind=st.sampled_from(KINDS),
    features=st.sampled_from([1, 2, 3, 20]),
    hubs=st.integers(1, 32),
    k=st.integers(1, 60),
    apart=st.sampled_from([0, 1, 30]),
    seed=st.integers(0, 1000),
)
def test_no_rows_centre_is_ruled_out(kind, features, hubs, k, apart, seed):
    random = np.random.default_rng(seed)
    rows = awkward(kind, random, 400, features)
    rows += apart * np.median(np.abs(rows)) * random.integers(3, size=(400, 1))
    local = as_points(rows).local
    rows = working_rows(local)
    districts, centres = divide(local, rows[-hubs:]), rows[random.integers(400, size=k)]
    now, soon = districts.contenders(centres)
    assert now[districts.homes, brute_force(rows, centres)].all()
    assert (now <= soon).all()


@pytest.mark.parametrize("apart", [1.5, 300])
def test_centres_of_other_crowds_are_ruled_out_even_if_balls_around_the_crowds_would_overlap(apart):
    rows = mixture(2000, 400, 4, apart=apart)
    centres = rows.reshape(20, 100, -1).mean(axis=1)
    districts = divide(as_points(rows).local, rows.reshape(4, 500, -1).mean(axis=1))
    np.testing.assert_array_equal(districts.contenders(centres).soon[:4], np.eye(4).repeat(5, axis=1))


@pytest.mark.parametrize("screen", SCREENS)
@settings(max_examples=40)
@given(
    dtype=st.sampled_from(ROW_TYPES),
    features=st.sampled_from([1, 5, 17, 131]),
    k=st.sampled_from([1, 3, 9, 70]),
    weighted=st.booleans(),
    frame=st.sampled_from([("none", "euclidean"), ("zscore", "euclidean"), ("none", "cosine")]),
    spare=st.sampled_from([0, 0.3, 2]),
    own_bytes=st.sampled_from([0, 2**30]),
    seed=st.integers(0, 1000),
)
def test_labels_and_totals_follow_centres_between_districts(
    screen, dtype, features, k, weighted, frame, spare, own_bytes, seed
):
    random = np.random.default_rng(seed)
    values = (crowds(900, features, 3) * 4 + 60).clip(1, 127).astype(dtype)
    points = as_points(values, random.random(900) if weighted else None, *frame, spare)
    rows = working_rows(points.local)
    divide(points.local, rows[:4], np.quantile(squares(rows, rows[:4]).min(axis=1), 0.9))
    centres = rows[random.integers(900, size=k)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screen)
        patch.setattr(followers, "_MOST_OWN_BYTES", own_bytes)
        patch.setattr(Contenders, "are_few", lambda _: True)
        patch.setattr(rounded, "_SPARE_BYTES", 0)
        patch.setattr(rounded, "_PIECE_BYTES", 5000)
        assignment = assign.Assignment(points.local, centres, points.ledger)
        for _ in range(4):
            totals = check_pass(assignment, points, rows, centres)
            centres = points.means(totals, centres)[0]
            centres[random.integers(k)] = rows[random.integers(900)]
    assert isinstance(assignment._follower, followers.Divided)


@pytest.mark.parametrize(
    ("number", "apart", "hubs"), [(2, 1, 2), (12, 300, 12), (1, 0, None), (200, 6, None)]
)
def test_a_sample_gives_a_hub_for_each_of_a_few_crowds(number, apart, hubs):
    found = find_hubs(crowds(256, 200, number, apart))
    assert (found and len(found.points)) == hubs


def towns(count, features):
    """A few large crowds among many small ones, of widths from 0.01 to 1."""
    random = np.random.default_rng(0)
    homes, widths = random.zipf(1.4, count) % 300, 10 ** random.uniform(-2, 0, (300, 1))
    middles = 30 * random.normal(size=(300, features))
    return middles[homes] + widths[homes] * random.normal(size=(count, features)), middles


@pytest.mark.parametrize("features", [3, 40])
def test_large_crowds_of_any_width_get_hubs_among_many_small_ones(features):
    rows, middles = towns(256, features)
    hubs = find_hubs(pad(rows)).points
    assert (squares(pad(middles[1:4]), hubs).min(axis=1) < features).all()


def test_a_far_row_does_not_make_one_crowd_of_the_others():
    rows = crowds(256, 200, 2, apart=1)
    rows[100] += 1000
    assert len(find_hubs(rows).points) == 2


def test_a_single_pass_is_divided_if_a_sample_leaves_much_in_doubt():
    rows = towns(40_000, 64)[0]
    local = LocalPoints(ArrayShard(rows, spare=0), np.zeros(64), np.ones(64), False, 2)
    labels = assign.nearest(local, pad(rows[:800]))
    assert isinstance(local.rounded, Districts)
    np.testing.assert_array_equal(labels[::200], brute_force(rows[::200], pad(rows[:800])))


@pytest.fixture(scope="module")
def specks():
    return crowds(8000, 256, apart=300).astype(np.float32)


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "h-kmeans"}, {"normalize": "zscore", "metric": "cosine"}]
)
def test_a_fit_has_the_same_bits_with_districts_as_without(specks, options, monkeypatch):
    made, make = [], followers.Divided.update
    monkeypatch.setattr(followers.Divided, "update", lambda *given: made.append(1) or make(*given))
    divided = dkm.KMeans(150, init=specks[:150], max_iter=5, **options).fit(specks)
    assert made
    monkeypatch.setattr(assign, "divide", lambda *_: None)
    whole = dkm.KMeans(150, init=specks[:150], max_iter=5, **options).fit(specks)
    for name in ("labels_", "cluster_centers_", "inertia_"):
        np.testing.assert_array_equal(getattr(divided, name), getattr(whole, name))


def test_districts_are_given_up_when_all_centres_leave_for_one(specks):
    points = as_points(specks)
    divide(points.local, find_hubs(pad(specks[:256])).points)
    check_some_steps(points, specks, specks[0] + np.random.default_rng(0).normal(size=(4, 256)))
    assert not isinstance(points.local.rounded, Districts)


def test_rows_that_are_not_finite_lie_in_no_district():
    rows = crowds(500, 20)
    centres, expected = pad(rows[:30]), brute_force(rows, pad(rows[:30]))
    rows[[40, 100, 499], [3, 19, 0]], expected[[40, 100, 499]] = [np.nan, np.inf, -np.inf], -1
    local = LocalPoints(ArrayShard(rows, spare=0), np.zeros(20), np.ones(20), False, 1)
    districts = divide(local, rows[:12])
    np.testing.assert_array_equal(assign.nearest(local, centres), expected)
    assert local.rounded is districts


def test_divided_rows_are_freed_without_the_garbage_collector(specks):
    points = as_points(specks)
    divide(points.local, find_hubs(pad(specks[:256])).points)
    assign.nearest(points.local, pad(specks[:40]))
    gc.disable()
    try:
        local = weakref.ref(points.local)
        del points
        assert local() is None
    finally:
        gc.enable()
