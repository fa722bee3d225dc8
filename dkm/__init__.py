"""k-means and its relatives for data spread over files, cores and machines."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dkm.estimators import FuzzyCMeans, KMeans, KMedoids, load

__all__ = ["FuzzyCMeans", "KMeans", "KMedoids", "load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """The estimators come on first use, so that the command line never pays for scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'dkm' has no attribute {name!r}")
    from dkm import estimators

    return getattr(estimators, name)
