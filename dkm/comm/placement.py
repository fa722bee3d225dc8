"""Which ranks compete for the same cores."""

import os
import socket
from pathlib import Path

from dkm.comm.solo import Comm

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def machine() -> str:
    """Containers on one machine differ in host name, but not in their kernel's boot id."""
    return BOOT_ID.read_text() if BOOT_ID.exists() else socket.gethostname()


def thread_share(comm: Comm, cores: int) -> int:
    """Collective. This rank's part of the `cores` that it may use, shared with the ranks that may too."""
    here = machine()
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(cores)
    mask = sum(1 << core for core in allowed)
    rivals = sum(1 for other, theirs in comm.allgather((here, mask)) if other == here and theirs & mask)
    return max(1, cores // rivals)
