"""How well clusters agree with known classes. Every measure comes from one contingency table."""

import math
from collections.abc import Iterable

import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError

MAX_CELLS = 20_000_000


def check_table_size(class_count: int, k: int) -> None:
    if class_count * k > MAX_CELLS:
        raise InputError(
            f"the class column has {class_count:,} distinct values, too many to compare with {k:,} clusters "
            f"(the limit is {MAX_CELLS:,} pairs). If it identifies rows, give it as --id-column"
        )


def contingency(
    runs: Iterable[tuple[np.ndarray, np.ndarray]], class_count: int, k: int, comm: Comm
) -> np.ndarray:
    """Count all ranks' runs of (classes, labels) by class (down) and cluster. A negative class is unknown."""
    table = np.zeros(class_count * k, np.int64)
    for classes, labels in runs:
        cells = classes.astype(np.int64) * k + labels
        np.add.at(table, cells[cells >= 0], 1)
    return comm.sum(table).reshape(class_count, k)


def against_classes(table: np.ndarray) -> dict[str, float]:
    """Rand, adjusted Rand, F-measure, entropy in bits and NMI; none of them if no row has a class."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if not table.size:
        return {}
    return {
        **_pair_measures(table),
        "f_measure": _f_measure(table),
        **_information_measures(table),
    }


def _pair_measures(table: np.ndarray) -> dict[str, float]:
    pairs = math.comb(int(table.sum()), 2)
    same_both, same_class, same_cluster = _pairs(table), _pairs(table.sum(axis=1)), _pairs(table.sum(axis=0))
    disagreeing = same_class + same_cluster - 2 * same_both
    if not disagreeing:
        return {"rand": 1.0, "adjusted_rand": 1.0}
    chance = same_class * same_cluster
    return {
        "rand": (pairs - disagreeing) / pairs,
        "adjusted_rand": 2
        * (same_both * pairs - chance)
        / ((same_class + same_cluster) * pairs - 2 * chance),
    }


def _pairs(counts: np.ndarray) -> int:
    # Python's integers, because products of pair counts overflow 64 bits from about 80,000 rows.
    return sum(math.comb(count, 2) for count in counts[counts > 1].tolist())


def _f_measure(table: np.ndarray) -> float:
    class_sizes = table.sum(axis=1)
    best = (2 * table / np.add.outer(class_sizes, table.sum(axis=0))).max(axis=1)
    return math.fsum(class_sizes * best) / int(table.sum())


def _information_measures(table: np.ndarray) -> dict[str, float]:
    of_classes, of_clusters = _bits(table.sum(axis=1)), _bits(table.sum(axis=0))
    within_clusters = max(0.0, _bits(table) - of_clusters)
    shared = max(0.0, of_classes - within_clusters)
    return {
        "entropy": within_clusters,
        "nmi": min(1.0, 2 * shared / (of_classes + of_clusters)) if table.size > 1 else 1.0,
    }


def _bits(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return -math.fsum(shares * np.log2(shares))
