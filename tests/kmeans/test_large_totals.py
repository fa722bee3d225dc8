"""The ways to save memory among many centres of wide rows change no bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_oracles import mixture
from screen_checks import check_some_steps
from shards import InBlocks

from dkm.comm import Comm
from dkm.kernels import team
from dkm.kernels.moves import FAR_ALONG, FAR_OUT
from dkm.passes import followers
from dkm.passes.points import Points
from dkm.search import breathing, moves
from dkm.shard import ArrayShard

LAYOUTS = {
    "features": st.sampled_from([1, 8, 13, 130]),
    "k": st.integers(1, 40),
    "weighted": st.booleans(),
    "block_rows": st.sampled_from([None, 7, 1100]),
    "threads": st.sampled_from([1, 2, 5]),
}


def some_points(features, weighted, block_rows, threads):
    rows = mixture(2400, features, 6)
    weights = np.random.default_rng(0).random(len(rows)) if weighted else None
    shard = InBlocks(rows, weights, block_rows=block_rows) if block_rows else ArrayShard(rows, weights)
    return rows, Points.of(shard, Comm(), "none", "euclidean", threads)


@settings(max_examples=40)
@given(**LAYOUTS)
def test_totals_that_the_threads_share_follow_the_labels(k, **layout):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(followers, "_MOST_OWN_BYTES", 0)
        patch.setattr(team, "CYCLES_PER_THREAD", 1)
        rows, points = some_points(**layout)
        check_some_steps(points, rows, rows[:k])


@settings(max_examples=30)
@given(tail=st.sampled_from([FAR_OUT, FAR_ALONG]), batch_values=st.sampled_from([1, 200]), **LAYOUTS)
def test_splits_in_batches_are_those_of_all_clusters_at_once(k, tail, batch_values, **layout):
    rows, points = some_points(**layout)
    start = np.vstack([rows[:k], rows[:1] + 1e6])  # the last cluster is empty
    clustering = breathing.appraise(points, points.to_working(start), 1, 0)
    at_once = moves.propose_splits(points, clustering, 5, tail)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moves, "_BATCH_VALUES", batch_values)
        in_batches = moves.propose_splits(points, clustering, 5, tail)
    assert at_once.gains.max() > 0
    np.testing.assert_equal(in_batches, at_once)
