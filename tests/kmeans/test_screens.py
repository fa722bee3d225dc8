"""Whatever the screens do, labels are those of brute force in float64, and totals are exact."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kmeans_oracles import KINDS, awkward, mixture, squares
from screen_checks import SCREENS, brute_force, check_pass, check_some_steps
from shards import InBlocks

from dkm.comm import Comm
from dkm.kernels.lanes import HAS_BYTE_DOT
from dkm.passes import assign, columns, followers, rounded, screens
from dkm.passes.local import LocalPoints, as_rows, pad
from dkm.passes.points import Points
from dkm.shard import ROW_TYPES, ArrayShard


def on_borders(rows, centres, heights):
    """Move each row to this height above the plane between its two nearest centres."""
    a, b = centres[np.argsort(squares(rows, centres))[:, :2].T]
    normal = (a - b) / np.linalg.norm(a - b, axis=1, keepdims=True)
    return rows - normal * (np.sum((rows - (a + b) / 2) * normal, axis=1) + heights)[:, None]


@pytest.mark.parametrize("screen", SCREENS)
@settings(max_examples=120)
@given(
    kind=st.sampled_from(KINDS),
    count=st.integers(1, 700),
    features=st.sampled_from([1, 2, 3, 8, 17, 40, 131]),
    k=st.sampled_from([1, 2, 3, 4, 7, 8, 33, 100, 171, 600]),
    seed=st.integers(0, 1000),
)
def test_labels_and_totals_follow_moving_centres(screen, kind, count, features, k, seed):
    random = np.random.default_rng(seed)
    rows = awkward(kind, random, count, features)
    points = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 1)
    rows, centres = points.normalization.apply(rows), points.to_working(rows[random.integers(count, size=k)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screen)
        assignment = assign.Assignment(points.local, centres, points.ledger)
    for _ in range(5):
        totals = check_pass(assignment, points, rows, centres)
        centres = points.means(totals, centres)[0]


@settings(max_examples=150)
@given(
    kind=st.sampled_from(["plain", "ties", "heavy tails", "unlike columns"]),
    offset=st.sampled_from([0, 1e3, 1e7]),
    unit=st.sampled_from([1e-42, 1e-25, 1, 1e25]),
    anchor=st.sampled_from([0, 1e3, 1e15]),
    features=st.sampled_from([1, 2, 5, 41, 70]),
    k=st.sampled_from([2, 9, 130, 7500]),
    seed=st.integers(0, 1000),
)
def test_float32_rows_get_the_labels_of_their_float64_points(kind, offset, unit, anchor, features, k, seed):
    random = np.random.default_rng(seed)
    rows = ((awkward(kind, random, 900, features) + offset) * unit).astype(np.float32)
    anchor, scale = np.full(features, anchor * unit), random.choice([0, 0.3, 1, 7], features)
    points = (rows - anchor) * scale
    # Twins a rounding apart, and some centres that lie off the grid.
    k = min(k, 15_000 // features**2 + 130)
    centres = points[random.integers(min(k, 900), size=k)] * random.choice(
        [1, 1, 1 + 1e-7, 1 - 1e-5, 3], (k, 1)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screens.GridScreen)
        labels = assign.nearest(LocalPoints(ArrayShard(rows), anchor, scale, False, 1), pad(centres))
    np.testing.assert_array_equal(labels, brute_force(points, pad(centres)))


@settings(max_examples=150)
@given(
    features=st.sampled_from([1, 2, 3, 9, 150]),
    k=st.sampled_from([2, 3, 8, 130]),
    spread=st.sampled_from([0.4, 0.1, 0.02, 1e-3, 1e-5]),
    offset=st.sampled_from([0, 0.03, 0.3]),
    seed=st.integers(0, 1000),
)
def test_rows_on_the_borders_between_huddled_centres(features, k, spread, offset, seed):
    random = np.random.default_rng(seed)
    centres, rows = offset + spread * random.normal(size=(k, features)), random.normal(size=(600, features))
    rows = on_borders(rows, centres, random.normal(0, 1e-4, 600))
    local = LocalPoints(ArrayShard(rows), np.zeros(features), np.ones(features), False, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screens.GridScreen)
        np.testing.assert_array_equal(assign.nearest(local, pad(centres)), brute_force(rows, pad(centres)))


@settings(max_examples=150)
@given(
    features=st.sampled_from([8, 33, 150, 700]),
    k=st.sampled_from([4, 7, 17, 31]),
    apart=st.sampled_from([0, 0.1, 5, 300]),
    spread=st.sampled_from([0.1, 1e-3, 1e-6]),
    varying=st.sampled_from([1, 2, 700]),  # the bound on a row's rounding is tight in few features
    stray=st.sampled_from([1, 2, 100]),
    seed=st.integers(0, 1000),
)
@example(features=150, k=17, apart=5, spread=2e-4, varying=700, stray=2, seed=1)  # coarse remainders
def test_sifting_rows_on_the_borders_within_several_huddles(features, k, apart, spread, varying, stray, seed):
    random = np.random.default_rng(seed)
    middles = apart * random.normal(size=(2, features))
    centres = middles[np.arange(k) % 2]
    centres[:, :varying] += spread * random.normal(size=(k, min(varying, features)))
    centres[-1] += 0.02 * max(apart, 1) * random.normal(size=features) * (seed % 2)  # widens its huddle
    rows = middles[np.arange(600) % 2] + random.normal(size=(600, features))
    rows = on_borders(rows, centres, random.normal(size=600) * 10 ** random.uniform(-6, -2, 600))
    rows[::5] = on_borders(rows[::5], centres[2:4], random.normal(0, 1e-4, 120))  # between the huddles
    centres = pad(np.vstack([centres, stray * rows[0]]))
    local = LocalPoints(ArrayShard(rows), np.zeros(features), np.ones(features), False, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screens.GridScreen)
        assignment = assign.Assignment(local, centres, None)
    assignment.update(pad(centres[[0] * len(centres)]))  # its margins must not outlast it
    assignment.update(centres)
    assert assignment._follower.screen.scratch[0].sieve.margins.any()
    np.testing.assert_array_equal(assignment.labels, brute_force(rows, centres))


@settings(max_examples=100)
@given(
    features=st.sampled_from([96, 300]),
    k=st.sampled_from([9, 17, 60]),
    varying=st.sampled_from([1, 2, 300]),
    seed=st.integers(0, 1000),
)
def test_centres_at_every_distance_from_the_middle_get_steps_of_their_own(features, k, varying, seed):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(k, features)) * (np.arange(features) < varying)
    centres *= 10 ** random.uniform(-4, [[0.7], [-1.5], [-1]] * (k // 3) + [[2]] * (k % 3))
    rows = random.normal(size=(600, features)) + centres[random.integers(k // 3 * 3, size=600)] * (seed % 2)
    rows = on_borders(rows, centres, random.normal(size=600) * 10 ** random.uniform(-6, -2, 600))
    local = LocalPoints(ArrayShard(rows), np.zeros(features), np.ones(features), False, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screens.GridScreen)
        np.testing.assert_array_equal(assign.nearest(local, pad(centres)), brute_force(rows, pad(centres)))


@pytest.mark.parametrize(("apart", "leaders"), [(0.5, 41), (30, 1 + 3), (300, 1 + 3)])
def test_only_the_leaders_of_narrow_huddles_are_rounded(apart, leaders, monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screens.GridScreen)
    rows = mixture(2050, 200, 3, apart=apart)
    points = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 2)
    centres, keys = pad(rows[::50]), np.empty(len(rows), np.int32)
    assignment = assign.Assignment(points.local, centres, points.ledger)
    blur = assignment.sketch(centres, keys)
    assert assignment._follower.screen.coded_for(points.local.rounded)[1].leaders == leaders
    np.testing.assert_array_equal(assignment.labels, brute_force(rows, centres))
    rough = np.sqrt((keys.astype(np.int64) << 32).view(float))
    np.testing.assert_allclose(rough, np.linalg.norm(rows - centres[assignment.labels], axis=1), 1e-6, blur)


@settings(max_examples=150)
@given(
    features=st.sampled_from([1, 5, 32, 301]),
    offset=st.sampled_from([0, 1, 1e4, 1e9]),
    aside=st.sampled_from([1, 1e4, 1e8]),
    unit=st.sampled_from([1e-160, 1e-150, 1, 1e140]),
    third=st.sampled_from([None, 0, 1, 2]),
    seed=st.integers(0, 1000),
)
def test_rows_on_the_plane_between_two_centres(features, offset, aside, unit, third, seed):
    random = np.random.default_rng(seed)
    (a, b, c), rows = offset + random.normal(size=(3, features)), aside * random.normal(size=(600, features))
    normal = (a - b) / np.linalg.norm(a - b)
    heights = random.normal(size=600) * 10 ** random.uniform(-17, 1, 600)
    rows = unit * (rows + (a + b) / 2 + np.outer(heights - rows @ normal, normal))
    centres = pad(unit * (np.array([a, b]) if third is None else np.insert([a, b], third, c, axis=0)))
    local = LocalPoints(ArrayShard(rows), np.zeros(features), np.ones(features), False, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "choose_screen", lambda *_: screens.NoScreen)
        np.testing.assert_array_equal(assign.nearest(local, centres), brute_force(rows, centres))


@pytest.mark.parametrize("features", [1, 11, 20, 21, 81, 160, 161, 321, 700])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_are_rounded_in_batches_of_any_length(features, dtype, monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screens.GridScreen)
    rows = mixture(64 * 5 + 37, features, 3, apart=0.1).astype(dtype)
    rows[[0, 63, 200, -1]] *= 1000  # beyond the grid, and beside rows within it
    check_some_steps(Points.of(ArrayShard(rows, spare=2), Comm(), "none", "euclidean", 1), rows, rows[1:4])


@settings(max_examples=150)
@given(
    kind=st.sampled_from(KINDS),
    dtype=st.sampled_from(ROW_TYPES),
    count=st.sampled_from([1, 7, 64, 333, 4099]),
    features=st.sampled_from([1, 2, 3, 8, 17, 44]),
    k=st.sampled_from([1, 2, 9, 33, 300]),
    seed=st.integers(0, 1000),
)
def test_columns_get_the_labels_of_their_rows(kind, dtype, count, features, k, seed):
    random = np.random.default_rng(seed)
    rows = awkward(kind, random, count, features)
    rows = (rows.clip(-1e30, 1e30) if dtype.kind == "f" else (rows * 9 + 60).clip(0, 127)).astype(dtype)
    anchor, scale = random.choice([0.0, 50.0], features), random.choice([0, 0.3, 1, 7], features)
    points = (rows - anchor) * scale
    centres = pad(points[random.integers(count, size=k)] * random.choice([1, 1, 1 + 1e-7, 3], (k, 1)))
    labels = columns.nearest(np.asfortranarray(rows), anchor, scale, centres, 2)
    np.testing.assert_array_equal(labels, brute_force(points, centres))


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("dtype", ROW_TYPES)
def test_every_type_on_two_threads_with_only_some_rows_kept(screen, dtype, monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screen)
    monkeypatch.setattr(rounded, "_PIECE_BYTES", 20_000)
    monkeypatch.setattr(rounded, "_SPARE_BYTES", 150_000)
    rows = (mixture(12_001, 35, 9) * 5 + (60 if dtype.kind == "u" else 0)).clip(-120, 120).astype(dtype)
    points = Points.of(ArrayShard(rows, spare=1e-3), Comm(), "none", "euclidean", 2)
    check_some_steps(points, rows, rows[::1100])


@pytest.mark.parametrize("screen", SCREENS)
def test_blocks_that_lie_alike_and_apart(screen, monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screen)
    rows = mixture(4000, 6, 4).astype(np.float32)
    rows[1000:1500] += 1000
    rows[2500:3000] /= 1000
    points = Points.of(InBlocks(rows, block_rows=500), Comm(), "none", "euclidean", 1)
    check_some_steps(points, rows, rows[::200])


@pytest.mark.parametrize("dtype", ["f4", ">f8", "f2"])
def test_threads_put_any_layout_in_rows(dtype):
    values = np.asfortranarray(mixture(60_001, 14, 3).astype(dtype))[::-1, ::2]
    rows = as_rows(values, 2)
    assert rows.flags.c_contiguous and rows.dtype in ROW_TYPES
    np.testing.assert_array_equal(rows, values)


def test_bytes_give_way_to_int16_where_they_are_too_coarse(monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screens.GroupScreen)
    rows = mixture(1000, 128, 5, apart=200)  # too few to foresee it by a sample
    points = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 1)
    check_some_steps(points, rows, rows[::20])
    assert not points.local.rounded.has_bytes


@pytest.mark.parametrize(("clusters", "apart", "crowded"), [(5, 20, True), (100, 1, False)])
def test_streamed_rows_leave_the_groups_for_the_grid_where_centres_crowd(clusters, apart, crowded):
    rows = np.random.default_rng(0).permutation(mixture(3000, 256, clusters, apart=apart))
    points = Points.of(InBlocks(rows, block_rows=1100), Comm(), "none", "euclidean", 2)
    check_some_steps(points, rows, rows[:100])
    assert isinstance(points.local.rounded, rounded.Tiled) == crowded


def test_bytes_that_would_be_too_coarse_are_not_tried(monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screens.GroupScreen)
    rows = mixture(4096, 128, 3, apart=20)
    points = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", 1)
    assign.nearest(points.local, pad(rows[:60]))
    assert not points.local.rounded.has_bytes


@pytest.mark.skipif(not HAS_BYTE_DOT, reason="the limits are those of VNNI")
@pytest.mark.parametrize(
    ("spare", "k", "clusters", "apart", "screen"),
    [
        (2, 60, 1, 0, screens.GridScreen),
        (2, 60, 60, 1, screens.GroupScreen),
        (0, 1200, 3, 20, screens.GridScreen),
        (0, 1200, 1200, 1, screens.GroupScreen),
    ],
)
def test_the_grid_takes_over_where_bounds_or_bytes_would_not_help(spare, k, clusters, apart, screen):
    rows = np.random.default_rng(0).permutation(mixture(8000, 512, clusters, apart=apart))
    local = LocalPoints(ArrayShard(rows, spare=spare), np.zeros(512), np.ones(512), False, 1)
    assert screens.choose_screen(local, pad(rows[-k:]), False) is screen


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("k", [1, 2, 3, 21, 50, 203])
def test_only_rows_that_are_not_finite_get_no_label(screen, k, monkeypatch):
    monkeypatch.setattr(followers, "choose_screen", lambda *_: screen)
    rows = mixture(300, 20, 4)
    centres, expected = pad(rows[:k]), brute_force(rows, pad(rows[:k]))
    rows[7] *= 1e30
    expected[7] = brute_force(rows[7:8], centres)[0]
    rows[[0, 100, 299], [3, 19, 0]], expected[[0, 100, 299]] = [np.nan, np.inf, -np.inf], -1
    local = LocalPoints(ArrayShard(rows), np.zeros(20), np.ones(20), False, 1)
    assignment = assign.Assignment(local, centres, None)
    assignment.update(centres)
    np.testing.assert_array_equal(assignment.labels, expected)


@given(st.lists(st.floats(1e-20, 1e20) | st.floats(-1e20, -1e-20), min_size=2, max_size=40))
def test_means_and_errors_are_those_of_exact_arithmetic(values):
    points = Points.of(ArrayShard(np.array([0.0, *values])[:, None]), Comm(), "none", "euclidean", 1)
    mean = float(sum(map(Fraction, values)) / (len(values) + 1))
    assert points.mean[0, 0] == pytest.approx(mean, rel=4e-16, abs=min(map(abs, values)) * 1e-12)
    error = math.fsum((value - points.mean[0, 0]) ** 2 for value in [0.0, *values])
    assert points.errors(points.mean)[0][0] == pytest.approx(error, rel=1e-15)
