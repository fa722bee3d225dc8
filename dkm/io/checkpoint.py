"""A journal that saves what a fit keeps, so that the same command can resume it.

Kept state is the same on every rank. So rank 0 saves it alone, at no cost in collectives, and needs no
shared disk. The file is named by a hash of the rows and options, so no other fit can mistake it for its own.
"""

import dataclasses
import glob
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import dkm
from dkm.comm import Comm
from dkm.comm.failure import interruption
from dkm.errors import DkmError, Stopped
from dkm.io import atomic
from dkm.journal import Journal, State
from dkm.params import Params
from dkm.passes import digest
from dkm.passes.points import Points

Say = Callable[[str], None]

SUFFIX = ".checkpoint"
SITE_ALGORITHMS = ("liang-tian", "genlin")  # their answer depends on which rank holds which rows


def identity(points: Points, params: Params, *more: object) -> str:
    """Collective. A hash of all that decides the answer, and of nothing else, such as file names or ranks."""
    sites = points.comm.allgather(points.local.rows) if params.algorithm in SITE_ALGORITHMS else None
    facts = (dkm.__version__, _digest(points), points.count, points.private, sites, *more)
    hashed = hashlib.sha256()
    for fact in (*facts, *dataclasses.astuple(params), *dataclasses.astuple(points.normalization)):
        hashed.update(fact.tobytes() if isinstance(fact, np.ndarray) else f"{fact!r};".encode())
    return hashed.hexdigest()[:16]


def _digest(points: Points) -> int:
    return points.comm.sum(digest.digest(points.local, points.first)).item()


class Checkpoint(Journal):
    def __init__(
        self, path: Path | None, every: float, recalled: dict[str, State], progress: Journal, say: Say
    ) -> None:
        self._path, self._every, self._progress, self._say = path, every, progress, say
        self._recalled = recalled
        self._kept = dict(recalled)
        self._whole = recalled  # as at the last tick: between ticks, the stages may not fit one another
        self._saved_at = time.monotonic()
        self._warned = False

    def recall(self, stage: str) -> State | None:
        state = self._recalled.get(stage)
        return None if state is None else {name: array.copy() for name, array in state.items()}

    def keep(self, stage: str, **state: np.ndarray) -> None:
        self._kept[stage] = state

    def tick(self, stage: str, done: int, limit: int | None = None) -> None:
        self._whole = dict(self._kept)
        self._progress.tick(stage, done, limit)
        if self._whole and time.monotonic() - self._saved_at >= self._every:
            try:
                self.save()
            except (DkmError, OSError) as error:  # the fit may yet finish, which beats any checkpoint
                if not self._warned:
                    self._say(f"Going on without a fresh checkpoint: {error}")
                self._warned = True
            self._saved_at = time.monotonic()

    def save(self) -> None:
        if self._path:
            arrays = {
                f"{stage}/{name}": array
                for stage, state in self._whole.items()
                for name, array in state.items()
            }
            with atomic.replacing(self._path) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]


@contextmanager
def checkpointing(
    comm: Comm, beside: Path, identity: str, every: float, progress: Journal, say: Say
) -> Iterator[Journal]:
    """Collective. Resumes if it can, saves if interrupted, and removes the file once the block has ended."""
    path = beside.with_name(f"{beside.stem[:30]}.{identity}{SUFFIX}") if comm.rank == 0 else None
    checkpoint = Checkpoint(path, every, comm.broadcast(_recall(path, say) if path else {}), progress, say)
    try:
        yield checkpoint
    except BaseException as error:
        if path and (signal := interruption(error)):
            checkpoint.save()
            raise Stopped(f"stopped by {signal}, and saved {path}. The same command resumes") from error
        raise
    comm.allgather(None)  # another rank may yet fail to write its own result
    if path:
        for leftover in [path, *atomic.drafts_of(path)]:
            leftover.unlink(missing_ok=True)


def _recall(path: Path, say: Say) -> dict[str, State]:
    states: dict[str, State] = {}
    try:
        with np.load(path) as arrays:
            for key, array in arrays.items():
                stage, _, name = key.rpartition("/")
                states.setdefault(stage, {})[name] = array
    except FileNotFoundError:
        stem = path.name.rsplit(".", 2)[0]
        for other in sorted(path.parent.glob(f"{glob.escape(stem)}.*{SUFFIX}"))[:1]:
            say(f"Starting afresh: {other} belongs to other inputs or options.")
        return {}
    except Exception as error:  # a damaged archive can fail in any of zipfile's and NumPy's ways
        say(f"Starting afresh: {path} is damaged ({error}).")
        return {}
    say(f"Resuming from {path}.")
    return states
