"""What is kept of the input rows besides their features: which were skipped, their ids and their classes."""

import pickle
import re
import weakref
from collections.abc import Callable, Iterator

import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io import scratch
from dkm.io.paths import natural
from dkm.io.readers.cells import label
from dkm.io.screening import Screened
from dkm.io.table import RowBlock

MOST_CLASSES = 100_000
_IN_MEMORY_BYTES = 4 << 20
_STEP = 1 << 18
_WHOLE = re.compile(r"(-?\d+)\.0*")


class Ledger:
    """Ids stay as they were stored until someone walks them, as most fits never do."""

    def __init__(self, first_row: int, release: Callable[[], None]) -> None:
        self._first_row, self._release = first_row, release
        self._file = scratch.new_file(_IN_MEMORY_BYTES)
        self._offsets: list[int] = []
        weakref.finalize(self, self._file.close)

    def add(self, part: Screened) -> None:
        self._offsets.append(self._file.tell())
        usable = None if part.usable is None else np.packbits(part.usable)
        with scratch.writing():
            pickle.dump((part.rows, usable, part.ids), self._file)
            self._file.flush()

    def walk(self, ids: bool = True) -> Iterator[RowBlock]:
        row, kept = self._first_row, 0
        for offset in self._offsets:
            self._file.seek(offset)
            rows, bits, cells = pickle.load(self._file)
            usable = np.ones(rows, bool) if bits is None else np.unpackbits(bits, count=rows).view(bool)
            span = slice(kept, kept + int(np.count_nonzero(usable)))
            yield RowBlock(
                row, span, usable, np.array(_texts(cells), object) if ids and cells is not None else None
            )
            self._release()
            row, kept = row + rows, span.stop


class Classes:
    """Numbers the classes as they turn up, and in the end renumbers them alike on every rank."""

    def __init__(self, codes: np.ndarray) -> None:
        self._codes = codes
        self._numbers = {"": 0}

    def add(self, start: int, cells: np.ndarray) -> None:
        if cells.dtype == object:
            seen: dict[object, int] = {}
            places = np.array([seen.setdefault(cell, len(seen)) for cell in cells.tolist()], np.int64)
            distinct = np.array(list(seen), object)
        else:
            distinct, places = np.unique(cells, return_inverse=True)
        names = (match[1] if (match := _WHOLE.fullmatch(text)) else text for text in _texts(distinct))
        numbers = [
            self._numbers.setdefault("" if name == "?" else name, len(self._numbers)) for name in names
        ]
        _check_count(len(self._numbers) - 1)
        self._codes[start : start + len(cells)] = np.array(numbers, np.int32)[places]

    def finish(
        self, rows: int, comm: Comm, release: Callable[[], None]
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        """Collective."""
        found = comm.gather(list(self._numbers))
        names = comm.broadcast(sorted({name for own in found for name in own} - {""}, key=natural))
        _check_count(len(names))
        places = {name: at for at, name in enumerate(names)}
        renumbered = np.array([places.get(name, -1) for name in self._numbers], np.int32)
        codes = self._codes[:rows]
        for start in range(0, rows, _STEP):
            codes[start : start + _STEP] = renumbered[codes[start : start + _STEP]]
            release()
        return codes, tuple(names)


def _check_count(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise InputError(
            f"the class column has over {MOST_CLASSES:,} different values; is it an --id-column?"
        )


def _texts(cells: np.ndarray) -> list[str]:
    return list(
        map(str if cells.dtype.kind in "iuM" else label, cells if cells.dtype.kind == "M" else cells.tolist())
    )
