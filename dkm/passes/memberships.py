"""Fuzzy memberships of rows, computed when they are asked for. Nothing here communicates."""

import copy
from collections.abc import Iterator

import numpy as np

from dkm.kernels import team
from dkm.kernels.fuzzy import BATCH, LINE, Batch, find_memberships
from dkm.kernels.rows import Rows
from dkm.kernels.team import aligned
from dkm.passes.digest import digest
from dkm.passes.local import LocalPoints, cut


def batches(local: LocalPoints, k: int, rows: int) -> list[Batch]:
    """Room for as many threads as these rows can keep busy."""
    found = []
    for _ in range(team.worth(local.threads, rows * (k + 4) * (local.features + 4) / 4)):
        tables = [aligned((lines, LINE), np.float64) for lines in (local.features + 1, k, k)]
        tables[0][-1] = 1
        found.append(Batch(local.room(), *tables, *aligned((4, BATCH), np.float64)))
    return found


def memberships(local: LocalPoints, rows: Rows, centres: np.ndarray, fuzziness: float) -> np.ndarray:
    found = np.empty((len(rows.raw), len(centres)))
    rooms = [(batch,) for batch in batches(local, len(centres), len(found))]
    team.run(find_memberships, (rows, centres, float(fuzziness), found), rooms)
    return found


class Memberships:
    """Stands in for the n x k array. Slices are cheapest in rising order, as the rows may come from disk."""

    dtype = np.dtype(np.float32)

    def __init__(self, local: LocalPoints, centres: np.ndarray, fuzziness: float) -> None:
        self._local, self._centres, self._fuzziness = copy.copy(local), centres, fuzziness
        self._local.rounded = None  # or the screens' copy of the rows would outlive the fit
        self.shape = local.rows, len(centres)
        self._blocks: Iterator[tuple[slice, Rows]] | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(len(self))
        found, row = np.empty((stop - start, self.shape[1]), self.dtype), start
        while row < stop:
            held, rows = self._block_with(row)
            part = cut(rows, slice(row - held.start, stop - held.start))
            found[row - start :][: len(part.raw)] = memberships(
                self._local, part, self._centres, self._fuzziness
            )
            row += len(part.raw)
        return found

    def digest(self) -> int:
        """It changes when the rows do."""
        return int(digest(self._local, 0).item())

    def _block_with(self, row: int) -> tuple[slice, Rows]:
        if self._blocks is None or row < self._block[0].start:
            self._blocks = self._local.pieces()
            self._block: tuple[slice, Rows] = next(self._blocks)
        while row >= self._block[0].stop:
            self._block = next(self._blocks)
        return self._block
