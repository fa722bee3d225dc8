"""Who reads what: the ranks of a site survey its files together, and take equal runs of its rows."""

import glob
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dkm.comm import Comm
from dkm.errors import InputError
from dkm.io import paths, readers
from dkm.io.readers.source import Source, reading
from dkm.io.table import InputRange, Selection


class Share(NamedTuple):
    """The rows of one file that one rank reads."""

    source: Source
    rows: range


@dataclass(frozen=True)
class Division:
    """`shares` and `own_rows` are this rank's. The rest is the same on every rank."""

    sources: tuple[Source, ...]
    inputs: tuple[InputRange, ...]
    per_site: bool
    most_rows: int  # on any one rank
    shares: tuple[Share, ...]
    own_rows: range


def divide(inputs: list[str], selection: Selection, comm: Comm, threads: int) -> Division:
    """Collective. With shared inputs all ranks are one site."""
    marks = {next((mark for mark in ("{rank}", "{host}") if mark in path), "") for path in inputs}
    if len(marks) != 1:
        raise InputError("give inputs that all have {rank}, all have {host}, or all have neither")
    site = {"{rank}": str(comm.rank), "{host}": socket.gethostname(), "": ""}[marks.pop()]
    sites = comm.allgather(site)
    teams: dict[str, list[int]] = {}
    for rank, name in enumerate(sites):
        teams.setdefault(name, []).append(rank)
    team = teams[site]

    # One rank looks, so that its team cannot see a changing folder in different states.
    files = comm.allgather(_files(inputs, comm.rank) if comm.rank == team[0] else [])[team[0]]
    if comm.rank == comm.size - 1:
        _check_no_site_is_left_out(inputs, comm.size)
    own = files[team.index(comm.rank) :: len(team)]
    surveys = comm.allgather([readers.survey(path, selection, threads) for path in own])

    sources: list[Source] = []
    shares: dict[int, list[Share]] = {}
    for ranks in teams.values():
        count = sum(len(surveys[rank]) for rank in ranks)
        in_order = [surveys[ranks[at % len(ranks)]][at // len(ranks)] for at in range(count)]
        sources += in_order
        shares.update(zip(ranks, _split(in_order, len(ranks)), strict=True))
    if site == "":
        _check_copies(files, [share.source.path for share in shares[comm.rank] if share.rows] + own, comm)
    counts = [sum(len(share.rows) for share in shares[rank]) for rank in range(comm.size)]
    first = sum(counts[: comm.rank])
    return Division(
        sources=tuple(sources),
        inputs=_ranges([share for rank in range(comm.size) for share in shares[rank]]),
        per_site=site != "",
        most_rows=max(counts),
        shares=tuple(share for share in shares[comm.rank] if share.rows),
        own_rows=range(first, first + counts[comm.rank]),
    )


def _files(inputs: list[str], rank: int) -> list[str]:
    files = []
    for pattern in (paths.at_site(pattern, rank) for pattern in inputs):
        # An earlier result may lie among the inputs of a folder or a glob.
        found = [path for path in paths.expand(pattern) if path == pattern or not readers.is_result(path)]
        if not found:
            raise InputError(f"{pattern} holds only dkm's results, and no data")
        files += found
    return files


def _check_copies(files: list[str], used: list[str], comm: Comm) -> None:
    """On hosts with disks of their own, one name may stand for different files."""
    hosts = comm.allgather(socket.gethostname())
    if len(set(hosts)) == 1:
        return
    stamps = comm.broadcast({path: _stamp(path) for path in files} if comm.rank == 0 else {})
    for path in dict.fromkeys(used):
        if _stamp(path) != stamps[path]:
            raise InputError(f"{path} is not the same file as on {hosts[0]}. {paths.UNLIKE_COPIES}")


def _stamp(path: str) -> int:
    with reading(path):
        return paths.stamp(path)


def _check_no_site_is_left_out(inputs: list[str], ranks: int) -> None:
    for pattern in inputs:
        path = paths.at_site(pattern, ranks)
        # After {rank}, a wildcard could match more digits: site1* is also site10.
        if "{rank}" in pattern and (os.path.exists(path) or (glob.glob(path) and "{rank}*" not in pattern)):
            raise InputError(
                f"{path} would be left out, as there is no rank {ranks}. Start a rank for each site with -n, "
                "or name the files without {rank}"
            )


def _split(sources: list[Source], ranks: int) -> Iterator[list[Share]]:
    """Equal runs of rows; the first ranks take one more where they do not come out even."""
    least, extra = divmod(sum(source.rows for source in sources), ranks)
    at = start = 0
    for rank in range(ranks):
        wanted, shares = least + (rank < extra), []
        while at < len(sources) and (wanted or not sources[at].rows):
            stop = min(start + wanted, sources[at].rows)
            shares.append(Share(sources[at], range(start, stop)))
            wanted -= stop - start
            at, start = (at + 1, 0) if stop == sources[at].rows else (at, stop)
        yield shares


def _ranges(shares: list[Share]) -> tuple[InputRange, ...]:
    """A file has several ranges only if the ranks of its host are not neighbours."""
    ranges: list[InputRange] = []
    row, previous = 0, None
    for source, rows in shares:
        start = ranges.pop().start if source is previous else row
        row, previous = row + len(rows), source
        ranges.append(InputRange(source.path, start, row))
    return tuple(ranges)
