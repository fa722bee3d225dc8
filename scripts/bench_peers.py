"""Each program's way to run Lloyd from given centres, and to label rows.

A trainer takes (rows, start, iterations), does what may be done off the clock, and returns the call to time.
That call returns the centres and a function that labels rows.
"""

import time
from importlib.util import find_spec

import numpy as np
import sklearn.cluster

import dkm


def _estimator(kind):
    def trainer(rows, start, iterations):
        def train():
            model = kind(len(start), init=start, n_init=1, max_iter=iterations, tol=0).fit(rows)
            return model.cluster_centers_, model.predict

        return train

    return trainer


def _onedal(*arguments):
    from sklearnex.cluster import KMeans

    return _estimator(KMeans)(*arguments)


def _faiss(rows, start, iterations):
    import faiss

    def train():
        limits = {"max_points_per_centroid": len(rows), "min_points_per_centroid": 1}
        model = faiss.Kmeans(rows.shape[1], len(start), niter=iterations, **limits)
        model.train(np.ascontiguousarray(rows, np.float32), init_centroids=start.astype(np.float32))
        return model.centroids, lambda new: model.assign(new)[1]

    return train


def _dask(rows, start, iterations):
    import dask.array
    from dask_ml.cluster import KMeans

    blocks = dask.array.from_array(rows, chunks=(len(rows) // 8 + 1, -1))
    model = KMeans(len(start), init=start, max_iter=iterations, tol=0)
    return lambda: (model.fit(blocks).cluster_centers_, None)


def _heat(rows, start, iterations):
    import heat

    split = heat.array(rows, split=0)
    model = heat.cluster.KMeans(len(start), init=heat.array(start), max_iter=iterations, tol=0)
    return lambda: (model.fit(split).cluster_centers_.numpy(), None)


def _superkmeans(rows, start, iterations):
    """Its flat mode on all rows. It is approximate, and takes no given start."""
    from superkmeans import SuperKMeans

    whole = {"sampling_fraction": 1.0, "max_points_per_cluster": len(rows), "early_termination": False}

    def train():
        model = SuperKMeans(len(start), rows.shape[1], hierarchical=False, iters=iterations, **whole)
        return model.train(np.ascontiguousarray(rows, np.float32)), None

    return train


def _installed(trainers):
    return {name: trainer for name, (module, trainer) in trainers.items() if find_spec(module)}


DKM = _estimator(dkm.KMeans)
EXACT = _installed(
    {
        "scikit-learn": ("sklearn", _estimator(sklearn.cluster.KMeans)),
        "oneDAL": ("sklearnex", _onedal),
        "faiss": ("faiss", _faiss),
    }
)
SLOW = _installed({"dask-ml": ("dask_ml", _dask), "Heat": ("heat", _heat)})
APPROXIMATE = _installed({"SuperKMeans": ("superkmeans", _superkmeans)})


def timed(call, budget=1.5, most=5):
    """The best of up to `most` runs that start within `budget` seconds, and the last result."""
    time.sleep(0.15)  # the idle threads of the program before spin for a while
    times = []
    while len(times) < most and sum(times) < budget:
        begun = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - begun)
    return min(times), result


def inertia(rows, centres):
    """In float64 and from the centres alone, so that it is the same measure for every program."""
    centres, total = np.asarray(centres, np.float64), 0.0
    middle, step = np.median(centres, axis=0), 2**22 // (len(centres) + rows.shape[1]) + 1
    centres = centres - middle
    for first in range(0, len(rows), step):
        block = rows[first : first + step] - middle
        nearest = ((centres**2).sum(axis=1) - 2 * block @ centres.T).argmin(axis=1)
        total += ((block - centres[nearest]) ** 2).sum()
    return total


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    line(*cells)
    line(*["---"] * len(cells))


def shape(workload, rows):
    return f"{workload.name}, {len(rows):,} x {rows.shape[1]} {rows.dtype}, k = {workload.k:,}"
