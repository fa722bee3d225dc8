"""What each reader makes of a file: its columns, its row count, and a way to read any run of rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkm.errors import DkmError, InputError


class Column(NamedTuple):
    name: str  # "" if it has none
    dtype: np.dtype | None  # of its numbers; None if it can hold none
    numbers: int  # sampled cells that speak for a numeric column
    words: int  # and against
    unit: str = ""  # written beside every number
    aside: bool = False  # lies beside the table, and is read only on request


class Request(NamedTuple):
    """Positions among one file's columns."""

    features: tuple[int, ...]
    weight: int | None = None
    classes: int | None = None
    ids: int | None = None


class Extras(NamedTuple):
    """The requested columns that are no features. Classes and ids are numbers or text, as stored."""

    weights: np.ndarray | None = None
    classes: np.ndarray | None = None
    ids: np.ndarray | None = None


class Part(NamedTuple):
    """A run of rows that any thread can read."""

    rows: int
    read: Callable[[np.ndarray], Extras]  # fills a rows x features array, with NaN for what is missing
    place: Callable[[int], str]  # where one of its rows lies in the file, such as "line 7"


class Extent(NamedTuple):
    """A matrix that lies in a file just as it would in memory."""

    path: str
    offset: int
    dtype: np.dtype
    width: int


@dataclass(frozen=True)
class Source:
    """It holds no open file and no rows, so there may be thousands, and ranks may exchange them."""

    path: str
    rows: int
    columns: tuple[Column, ...]
    parts: Callable[[range, Request, int], Iterator[Part]]  # the last argument: rows a part, as a hint
    parsed: bool = False  # reading costs too much to be done in every pass
    extent: Extent | None = None  # of the first `extent.width` columns
    notes: tuple[str, ...] = ()

    @classmethod
    def empty(cls, path: str) -> "Source":
        return cls(path, 0, (), _no_parts)


def _no_parts(rows: range, request: Request, step: int) -> Iterator[Part]:
    return iter(())


@contextmanager
def reading(path: str, *faults: type[BaseException]) -> Iterator[None]:
    """Explain the faults that a library raises for a file that it cannot read."""
    damage: tuple[type[BaseException], ...] = (OSError, EOFError, *faults)
    try:
        yield
    except DkmError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except damage as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated or damaged ({cause}); copy or export it again") from error


def check_complete(path: str, got: int, expected: int) -> None:
    if got != expected:
        raise InputError(f"{path} is truncated, or changed while it was read; run again on a whole copy")


def listing(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
