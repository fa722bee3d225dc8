"""Where per-row output goes: to one file that rank 0 writes, or to a file on each site."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io import atomic
from dkm.io.paths import at_site

Columns = dict[str, np.ndarray]  # a run of rows: arrays of one length, text as UTF-8 bytes


class Output:
    """A path, perhaps with {rank} or {host}. The first of the ranks that share a file writes it."""

    def __init__(self, pattern: str, comm: Comm) -> None:
        if not os.path.basename(pattern):
            raise InputError(f"-o needs the name of a file, not {pattern!r}")
        self.pattern, self.comm = pattern, comm
        self.path = Path(os.path.expanduser(at_site(pattern, comm.rank)))
        self.per_site = "{rank}" in pattern or "{host}" in pattern
        paths = comm.allgather(self.path) if self.per_site else [self.path] * comm.size
        self.ranks = [rank for rank, path in enumerate(paths) if path == self.path]
        self.writes = comm.rank == self.ranks[0]

    def check(self, replaceable: Callable[[Path], bool], kind: str) -> None:
        """Refuse a place that cannot be written, or that holds anything but an earlier `kind`."""
        if self.writes:
            atomic.check_writable(self.path)
            check_replaceable(self.path, replaceable, kind)

    def check_room(self, inputs: Iterable[str], own_bytes: int) -> None:
        """Refuse to replace an input, or to start on more than the disk can take. Collective."""
        size = self.total(own_bytes)
        if self.writes:
            check_not_inputs([self.path], inputs)
            atomic.check_writable(self.path, size)

    def total(self, own: int) -> int:
        """The sum over the ranks that share this rank's file. Collective."""
        counts = self.comm.allgather(own)
        return sum(counts[rank] for rank in self.ranks)

    @contextmanager
    def collect(self, blocks: Iterable[Columns]) -> Iterator[Iterator[Columns]]:
        """For a writer, the blocks of all ranks that share its file, in order. Collective."""
        if not self.per_site:
            arriving = self.comm.relay(blocks)
            yield arriving if self.writes else iter(list(arriving))
        elif self.writes:
            spools = self.comm.allgather("")
            yield _chain(blocks, [spools[rank] for rank in self.ranks[1:]])
            self.comm.allgather(None)
        else:
            # Ranks on one host hand their rows over on its disk, so that none crosses the network.
            with atomic.draft_for(self.path) as spool:
                _spool(blocks, spool)
                self.comm.allgather(str(spool))
                yield iter(())
                self.comm.allgather(None)


def check_replaceable(path: Path, replaceable: Callable[[Path], bool], kind: str) -> None:
    if path.is_file() and path.stat().st_size and not replaceable(path):
        raise InputError(f"{path} exists and is no {kind}, so it stays. Choose another name, or remove it")


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[str]) -> None:
    existing = {_identity(path): path for path in outputs if path.exists()}
    for path in filter(os.path.exists, inputs if existing else ()):
        if clash := existing.get(_identity(path)):
            raise InputError(f"{clash} is both an input and an output. Choose another -o")


def _identity(path: atomic.StrPath) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _spool(blocks: Iterable[Columns], path: Path) -> None:
    with path.open("wb") as file:
        for block in blocks:
            packed = io.BytesIO()  # NumPy's own writing would not say that a disk is full
            for array in (np.array(list(block)), *block.values()):
                np.save(packed, array.view(array.dtype.str))
            file.write(packed.getbuffer())


def _chain(own: Iterable[Columns], spools: list[str]) -> Iterator[Columns]:
    yield from own
    for spool in spools:
        with open(spool, "rb") as file:
            while file.peek(1):
                yield {name: np.load(file) for name in np.load(file).tolist()}
