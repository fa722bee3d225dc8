"""The three k-means on real ranks."""

import kmeans_oracles as oracles
import numpy as np
import pytest

from dkm import KMeans
from dkm.comm import Comm
from dkm.params import NORMALIZATIONS
from dkm.passes import chance
from dkm.passes.points import Points
from dkm.search import starts
from dkm.shard import ArrayShard


def uneven(world, values):
    """Rank 0 has no rows."""
    return np.split(values, len(values) * np.arange(world.size - 1) ** 2 // world.size**2)[world.rank]


def assert_same_bits(world, rows, weights=None, **options):
    alone = KMeans(n_threads=2, **options).fit(rows, sample_weight=weights)
    own_weights = None if weights is None else uneven(world, weights)
    spread = KMeans(**options).fit(uneven(world, rows), sample_weight=own_weights, comm=world)
    assert (spread.inertia_, spread.n_iter_) == (alone.inertia_, alone.n_iter_)
    np.testing.assert_array_equal(spread.cluster_centers_, alone.cluster_centers_)
    np.testing.assert_array_equal(spread.labels_, uneven(world, alone.labels_))


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_lloyd_has_one_process_bits_under_each_normalization(world, name):
    assert_same_bits(world, oracles.mixture(200, 3, 4) * [1, 1e-3, 50] + 7, n_clusters=4, normalize=name)


@pytest.mark.parametrize(
    ("count", "features", "options"),
    [
        (40_000, 2, {}),
        (300, 130, {"metric": "cosine"}),
        (500, 3, {"init": "k-means++"}),
        (500, 3, {"init": "random", "n_init": 2}),
        (500, 1, {"init": [[0], [1e3], [2e3], [3e3]]}),
    ],
)
def test_lloyd_has_one_process_bits_from_each_start(world, count, features, options):
    weights = np.random.default_rng(0).integers(3, size=count) / 3
    assert_same_bits(world, oracles.mixture(count, features, 4), weights, n_clusters=4, **options)


@pytest.mark.parametrize("weights", [None, np.arange(400) % 3 / 2])
def test_small_clusters_are_polished_to_one_process_bits(world, weights):
    assert_same_bits(world, oracles.mixture(400, 30, 4), weights, n_clusters=40)


def test_a_row_a_rank_is_enough_but_not_more_clusters_than_rows(world):
    assert KMeans(world.size).fit([[world.rank]], comm=world).inertia_ == 0
    with pytest.raises(ValueError, match="fewer usable rows than clusters"):
        KMeans(world.size + 1).fit([[world.rank]], comm=world)


def test_one_ranks_bad_rows_fail_on_all(world):
    with pytest.raises(ValueError, match="NaN or infinity on rank 1"):
        KMeans(1).fit([[np.nan if world.rank == 1 else 0]], comm=world)
    with pytest.raises(ValueError, match="rank 1 has 2 features"):
        KMeans(1).fit(np.ones((3, 1 + (world.rank == 1))), comm=world)


@pytest.fixture
def sites(world):
    return np.array_split(
        np.random.default_rng(0).permutation(oracles.mixture(600, 3, 4, apart=1.5)), world.size
    )


@pytest.mark.parametrize("published", [True, False])
def test_liang_tian_follows_its_formula(world, sites, published):
    sites[0], start = sites[0][:20], sites[1][:4]
    model = KMeans(4, algorithm="liang-tian", as_published=published, init=start, max_iter=6, tol=0)
    expected = oracles.liang_tian(sites, [start] * world.size, 6, weighted=not published)
    np.testing.assert_allclose(
        model.fit(sites[world.rank], comm=world).cluster_centers_, expected, rtol=1e-11
    )


def test_published_liang_tian_starts_each_site_from_rows_of_its_own(world, sites):
    site = Points.of(ArrayShard(sites[world.rank]), Comm(), "none", "euclidean", 1)
    own = starts.random_rows(site, 4, chance.key(0, "site", sum(map(len, sites[: world.rank]))))[:, :3]
    expected = oracles.liang_tian(sites, world.allgather(own), 3, weighted=False)
    model = KMeans(4, algorithm="liang-tian", as_published=True, max_iter=3).fit(
        sites[world.rank], comm=world
    )
    np.testing.assert_allclose(sorted(model.cluster_centers_.tolist()), sorted(expected.tolist()), rtol=1e-11)


def test_published_genlin_follows_its_paper(world, sites):
    start = oracles.kmeans(np.concatenate(sites), sites[0][:4]) + 0.3
    model = KMeans(4, algorithm="genlin", as_published=True, init=start, tol=0).fit(
        sites[world.rank], comm=world
    )
    np.testing.assert_allclose(model.cluster_centers_, oracles.genlin(sites, start), rtol=1e-11)


@pytest.mark.parametrize(("algorithm", "slack"), [("liang-tian", 1.001), ("genlin", 1.02)])
def test_default_forms_are_right_when_sites_differ(world, algorithm, slack):
    rows = oracles.mixture(900, 4, 6)
    model = KMeans(6, algorithm=algorithm).fit(uneven(world, rows), comm=world)
    assert model.inertia_ <= KMeans(6).fit(rows).inertia_ * slack
