"""Telling whether rows are still the same."""

import numpy as np

from dkm.kernels.digest import add_hashes
from dkm.passes import chance
from dkm.passes.local import LocalPoints


def digest(local: LocalPoints, first: int) -> np.ndarray:
    """A hash of the rows numbered from `first`. The ranks' hashes add up to that of all rows."""
    keys = (chance.uniform(0, local.width) * 2.0**62).astype(np.int64) | 1
    return local.sweep(add_hashes, (1, 1), lambda span, rows: (rows, first + span.start, keys))
