"""Reading what MPICH's launcher says when ranks end without a word of their own."""

import os
import re
import signal
import sys

from dkm.cli.launch.signals import EXPLAINED
from dkm.errors import DkmError

BANNER = re.compile(r"RUNNING AT (?P<host>\S+)\s+=\s+EXIT CODE: (?P<status>\d+)")
WAIT_STATUSES = re.compile(r"^(?:\[mpiexec@\S+ Exit codes: )?\[\S+\] ([\d,-]+)$\n?", re.MULTILINE)
PROXY_PREFIX = re.compile(r"^\[proxy:\S+@(\S+)\] \S+ \(\S+\): ")
RESUME = "The same command resumes from any checkpoint"


def verdict(status: int, chatter: str, hosts: dict[str, int], timeout: float) -> int:
    """The ranks' exit status if they have explained it. Otherwise raises what happened to them."""
    statuses = [int(code) for line in WAIT_STATUSES.findall(chatter) for code in line.split(",")]
    complaints = WAIT_STATUSES.sub("", chatter).strip().splitlines()
    if killed := BANNER.search(chatter):
        number = int(killed["status"]) & 0x7F
        if number == EXPLAINED:
            return 1
        raise _killed(killed["host"], number, statuses, hosts, timeout)
    if status < 0:
        raise DkmError(f"the launcher was killed by {signal.strsignal(-status)}. {RESUME}")
    if status in (0, 2, 75) or (status == 1 and len(set(statuses)) <= 1):
        return status
    if statuses and not complaints:
        rank = statuses.index(max(statuses))
        raise DkmError(f"rank {rank} ended unexpectedly, with exit status {statuses[rank] >> 8}. {RESUME}")
    reason = PROXY_PREFIX.sub(r"\1: ", complaints[0]).rstrip(". ") if complaints else f"exit status {status}"
    raise DkmError(
        f"a host could not be reached, or was lost ({reason}). "
        f"Each needs ssh without a password, {sys.executable} and the folder {os.getcwd()}"
    )


def _killed(host: str, number: int, statuses: list[int], hosts: dict[str, int], timeout: float) -> DkmError:
    if number == signal.SIGALRM:
        return DkmError(
            f"the ranks could not reach one another within {2 * timeout:g} s (twice --timeout). "
            "Check the hosts' firewalls, or choose the network with UCX_NET_DEVICES"
        )
    homes = [name for name, count in hosts.items() for _ in range(count)] or [host] * len(statuses)
    suspects = [rank for rank, home in enumerate(homes) if home == host]
    if len(statuses) == len(homes):
        suspects = [rank for rank in suspects if statuses[rank] & 0x7F == number] or suspects
    who = f"rank {' or '.join(map(str, suspects))}" if 0 < len(suspects) <= 4 else "a rank"
    hint = ", perhaps for lack of memory" if number == signal.SIGKILL else ""
    return DkmError(f"{who} on {host} died of signal {number} ({signal.strsignal(number)}){hint}. {RESUME}")
