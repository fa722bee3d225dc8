import tracemalloc

import numpy as np
import pandas as pd
import pytest
from kmeans_oracles import mixture, nearest, squares
from sklearn.utils.estimator_checks import parametrize_with_checks

import dkm as package


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([package.KMeans()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("count", "features", "k"), [(1, 3, 4), (30_000, 3, 9), (400, 300, 520)])
def test_predict_transform_and_score(count, features, k):
    centres, rows = mixture(k, features, k, seed=1), mixture(count, features, 5)
    model = package.KMeans(k, init=centres).fit(centres)
    np.testing.assert_array_equal(model.predict(rows), nearest(rows, centres))
    np.testing.assert_allclose(model.transform(rows), np.sqrt(squares(rows, centres)))
    assert model.score(rows, sample_weight=2) == pytest.approx(-2 * squares(rows, centres).min(axis=1).sum())
    rows[-1, 0] = np.nan
    with pytest.raises(ValueError, match=f"index {count - 1} contains NaN"):
        model.predict(rows)


def test_a_large_frame_is_labelled_without_a_copy():
    rows = np.asfortranarray(mixture(100_001, 13, 6))
    frame = pd.DataFrame(rows, copy=False)
    model = package.KMeans(6, normalize="zscore").fit(frame)
    np.testing.assert_array_equal(model.predict(frame), model.labels_)
    assert model.score(frame) == pytest.approx(-model.inertia_)
    rows[70_000, 12] = np.inf
    tracemalloc.start()
    with pytest.raises(ValueError, match="index 70000 contains NaN"):
        model.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def test_a_saved_model_comes_back_whole(tmp_path):
    frame = pd.DataFrame(mixture(200, 3, 4), columns=["a", "b", "c"])
    model = package.KMeans(4, normalize="zscore").fit(frame)
    model.save(tmp_path / "run.h5")
    loaded = package.load(tmp_path / "run.h5")
    np.testing.assert_array_equal(loaded.cluster_centers_, model.cluster_centers_)
    np.testing.assert_array_equal(loaded.labels_, model.labels_)
    np.testing.assert_array_equal(loaded.predict(frame), model.labels_)
    assert (list(loaded.feature_names_in_), loaded.normalize, loaded.inertia_) == (
        ["a", "b", "c"],
        "zscore",
        model.inertia_,
    )


def test_mpi_is_not_loaded_without_a_communicator(dkm):
    script = "import dkm, sys; dkm.KMeans(2).fit([[0], [1]]); print('mpi4py' in sys.modules)"
    assert dkm(program=("-c", script)).stdout == "False\n"
