"""What holds for k-means holds for the other methods."""

import json
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pytest
from method_oracles import blobs, dissimilarities, memberships
from shards import InBlocks
from sklearn.utils.estimator_checks import parametrize_with_checks

from dkm import FuzzyCMeans, KMeans, KMedoids, fitting, load
from dkm.comm import Comm
from dkm.journal import Journal
from dkm.params import Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard

METHODS = ["pam", "clara", "h-kmeans", "fuzzy"]
VARIANTS = [Params(5, name, "zscore") for name in METHODS] + [
    Params(5, "clara", metric="manhattan"),
    Params(5, "h-kmeans", metric="cosine", as_published=True),
    Params(5, "fuzzy", fuzziness=1.6, as_published=True, max_iter=12),
    Params(5, "pam", as_published=True),
    Params(5, "clara", as_published=True),
]
each_variant = pytest.mark.parametrize("params", VARIANTS, ids=lambda params: params.algorithm)


class Interrupting(Journal):
    def __init__(self, recalled, ticks):
        self.recalled, self.kept, self.ticks = recalled, {}, ticks

    def recall(self, stage):
        return self.recalled.get(stage)

    def keep(self, stage, **state):
        self.kept[stage] = state

    def tick(self, stage, done, limit=None):
        self.ticks -= bool(self.kept)
        if self.ticks < 0:
            raise InterruptedError


def fitted(params, shard=ArrayShard, threads=1, journal=None):
    count = 1500 if params.algorithm == "pam" else 9000
    rows, weights = blobs(count, 5, 9, spread=1.5)[0], np.arange(count) % 7 / 3
    points = Points.of(shard(rows, weights), Comm(), params.normalize, params.metric, threads)
    fit = fitting.fit(points, params, journal or Journal())
    arrays = (
        fit.model.centres,
        fit.labels,
        fit.history,
        *fit.extras.values(),
        *(v[:] for v in fit.per_row.values()),
    )
    return [array.tobytes() for array in arrays]


@each_variant
def test_threads_and_blocks_change_no_bit(params):
    in_blocks = partial(InBlocks, block_rows=777)
    assert fitted(params) == fitted(params, in_blocks) == fitted(params, threads=3)


@each_variant
def test_a_resumed_fit_has_the_same_bits(params):
    params = replace(params, init="random", tol=1e-9)
    first = Interrupting({}, 1)
    with pytest.raises(InterruptedError):
        fitted(params, journal=first)
    assert fitted(params, journal=Interrupting(first.kept, np.inf)) == fitted(params)


@parametrize_with_checks([KMedoids(), KMedoids(algorithm="clara", metric="manhattan"), FuzzyCMeans()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        KMedoids(3, metric="manhattan", normalize="minmax"),
        KMedoids(3, metric="precomputed"),
        KMeans(3, algorithm="h-kmeans", trim=0.1),
        FuzzyCMeans(3, fuzziness=1.5),
    ],
)
def test_save_and_load(model, tmp_path):
    rows = blobs(120, 4, 3)[0]
    rows = dissimilarities(rows, rows, "cosine") if model.metric == "precomputed" else rows
    model.fit(rows).save(tmp_path / "run.h5")
    loaded = load(tmp_path / "run.h5")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params() | {"n_init": 1})
    assert np.array_equal(loaded.predict(rows), model.labels_)
    for name in ("cluster_centers_", "cost_", "medoid_indices_", "outliers_", "memberships_"):
        assert np.array_equal(getattr(loaded, name, None), getattr(model, name, None))


@pytest.mark.parametrize("algorithm", METHODS)
def test_the_command_line_counts_skipped_rows(algorithm, dkm, tmp_path):
    rows = blobs(100, 2, 3, spread=10)[0]
    rows[0], rows[50] = np.nan, 300
    lines = [f"r{number},{x!r},{y!r}" for number, (x, y) in enumerate(rows.tolist())]
    (tmp_path / "rows.csv").write_text("\n".join(["id,x,y", *lines]))
    options = "--algorithm", algorithm, "--normalize", "none", "--json"
    shown = json.loads(dkm("fit", "rows.csv", "-k", 3, *options).stdout)
    with h5py.File(tmp_path / "result.h5") as file:
        centres = file["centers"][:]
        if algorithm == "fuzzy":
            assert np.isnan(file["memberships"][0]).all()
            assert np.allclose(file["memberships"][1:], memberships(rows[1:], centres, 2), atol=1e-7)
        else:
            assert np.array_equal(centres, rows[shown["medoid_rows"]])
            assert shown["medoid_ids"] == [f"r{number}" for number in shown["medoid_rows"]]
        if algorithm == "h-kmeans":
            assert file["outliers"][50]
            assert file["outliers"][:].sum() == shown["outliers"] == 4
