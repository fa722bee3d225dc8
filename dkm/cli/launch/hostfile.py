"""Hostfiles, in MPICH's form (host:2) and Open MPI's (host slots=2)."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dkm.errors import InputError

LINE = re.compile(
    r"""(?P<host> \w[\w.@-]* )
        (?: :(?P<count>\d+) | \s+ slots \s*=\s* (?P<slots>\d+) )?
        (?: \s+ max[-_]slots=\d+ )?""",
    re.VERBOSE | re.ASCII,
)


def read_hosts(path: str) -> dict[str, int]:
    """Each host's number of ranks, in the file's order."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"cannot read the hostfile {path}: {error.strerror}") from None
    hosts: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if entry := line.partition("#")[0].strip():
            match = LINE.fullmatch(entry)
            ranks = int(match["count"] or match["slots"] or 1) if match else 0
            if not match or not ranks:
                raise InputError(
                    f"{path}, line {number}: cannot read {entry[:80]!r}. Write HOST, HOST:N or HOST slots=N"
                )
            hosts[match["host"]] = hosts.get(match["host"], 0) + ranks
    if not hosts:
        raise InputError(f"the hostfile {path} names no host. Write one a line")
    return hosts


def place(hosts: dict[str, int], ranks: int | None) -> dict[str, int]:
    """Fill the hosts in order. Ranks beyond all slots are spread likewise, but stay consecutive on a host."""
    rounds, rest = divmod(ranks or sum(hosts.values()), sum(hosts.values()))
    placed = {}
    for host, slots in hosts.items():
        placed[host] = rounds * slots + min(slots, rest)
        rest -= min(slots, rest)
    return {host: count for host, count in placed.items() if count}


def own_address(hosts: Iterable[str]) -> str | None:
    """This machine's address on the network that leads to the hosts."""
    for host in hosts:
        # An ssh alias does not resolve. Connecting a datagram socket sends nothing, but finds the route.
        with suppress(OSError, UnicodeError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host.rpartition("@")[2], 22))
            address = probe.getsockname()[0]
            if not ipaddress.ip_address(address).is_loopback:
                return address
    return None
