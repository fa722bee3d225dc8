"""Working out what happened when ranks that dkm started end without a word of their own."""

import os
import re
import signal
import subprocess
import sys

from dkm.cli.launch.signals import EXPLAINED
from dkm.errors import DkmError

OBITUARY = re.compile(rb"\x1e(\d+)\x1e")
BANNER = re.compile(r"RUNNING AT (?P<host>\S+)\s+=\s+EXIT CODE: (?P<status>\d+)")
WAIT_STATUSES = re.compile(r"^(?:\[mpiexec@\S+ Exit codes: )?\[\S+\] ([\d,-]+)$\n?", re.MULTILINE)
PROXY_PREFIX = re.compile(r"^\[proxy:\S+@(\S+)\] \S+ \(\S+\): ")
RESUME = "The same command resumes from any checkpoint"


def appoint_witness(rank: int) -> None:
    """Start a shell that writes an OBITUARY when this rank ends.

    Once a rank's line to the launcher closes, the launcher kills the others and reports all of them alike.
    The shell holds that line open until it has said who went first.
    """
    watched, _kept_open = os.pipe()
    script = rf"trap '' TERM INT USR1; read line; printf '\036%s\036' {rank} >&2"
    subprocess.Popen(["/bin/sh", "-c", script], stdin=watched, pass_fds=[int(os.environ["PMI_FD"])], env={})


def verdict(status: int, chatter: str, first_dead: int | None, timeout: float) -> int:
    """The ranks' exit status if they have explained it. Otherwise raises what happened to them."""
    statuses = [int(code) for line in WAIT_STATUSES.findall(chatter) for code in line.split(",")]
    who = "a rank" if first_dead is None else f"rank {first_dead}"
    if first_dead is not None and len(set(statuses)) > 1 and (code := max(statuses) >> 8):
        raise DkmError(f"{who} ended unexpectedly, with exit status {code}. {RESUME}")
    if killed := BANNER.search(chatter):
        # The launcher's own SIGKILL may be listed before the signal that was the cause.
        numbers = [code & 0x7F for code in (int(killed["status"]), *statuses)]
        number = next((number for number in numbers if number not in (0, signal.SIGKILL)), numbers[0])
        if number == EXPLAINED:
            return 1
        raise _killed(f"{who} on {killed['host']}", number, timeout)
    if status < 0:
        raise DkmError(f"the launcher died of signal {-status}. {RESUME}")
    if status in (0, 1, 2, 75):
        return status
    complaints = WAIT_STATUSES.sub("", chatter).strip().splitlines() or [f"exit status {status}"]
    reason = PROXY_PREFIX.sub(r"\1: ", complaints[0]).rstrip(". ")
    raise DkmError(
        f"a host could not be reached, or was lost ({reason}). "
        f"Each needs ssh without a password, {sys.executable} and the folder {os.getcwd()}"
    )


def _killed(who: str, number: int, timeout: float) -> DkmError:
    if number == signal.SIGALRM:
        return DkmError(
            f"the ranks could not reach one another within {2 * timeout:g} s (twice --timeout). Check that "
            "dkm runs on each host and no firewall parts them, or choose the network with UCX_NET_DEVICES"
        )
    hint = ", perhaps for lack of memory" if number == signal.SIGKILL else ""
    return DkmError(f"{who} died of signal {number} ({signal.strsignal(number)}){hint}. {RESUME}")
