"""The scikit-learn estimators. They take the same route as the command line."""

import os
from dataclasses import fields

import numpy as np

from dkm.estimators.clusterer import SPELLING, Clusterer
from dkm.estimators.fuzzy import FuzzyCMeans
from dkm.estimators.kmeans import KMeans
from dkm.estimators.kmedoids import KMedoids


def load(path: str | os.PathLike[str]) -> Clusterer:
    """The fitted estimator of a result file, from `save` or from the command line."""
    from dkm.io import result

    stored = result.read(path)
    params = stored.fit.model.params
    kind = {"pam": KMedoids, "clara": KMedoids, "fuzzy": FuzzyCMeans}.get(params.algorithm, KMeans)
    options = {SPELLING.get(field.name, field.name): getattr(params, field.name) for field in fields(params)}
    estimator = kind(**{name: options[name] for name in kind().get_params() if name in options})
    estimator._adopt(stored.fit, stored)
    estimator.n_features_in_ = estimator.cluster_centers_.shape[1]
    if stored.has_names:
        estimator.feature_names_in_ = np.array(stored.features, object)
    return estimator
