"""How much memory a rank may use when the user does not say."""

import os
import resource
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from dkm.comm import Comm
from dkm.comm.placement import machine

PROGRAM_BYTES = 250 << 20  # Python, the libraries and the compiled kernels, which no budget includes
LEAST_BUDGET = 32 << 20


def default_budget(comm: Comm) -> int:
    """Collective. This rank's share of the tightest among the machine, its cgroups and SLURM's allocation."""
    here = machine()
    rooms = {"machine": psutil.virtual_memory().available, **dict(cgroup_rooms())}
    if allocation := slurm_allocation(os.environ):
        rooms["slurm"] = allocation
    neighbours = [limits for other, limits in comm.allgather((here, list(rooms))) if other == here]
    share = min(room // sum(limit in limits for limits in neighbours) for limit, room in rooms.items())
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:  # `ulimit -v`; threads' stacks and heaps count against it too
        share = min(share, (address_space - psutil.Process().memory_info().vms) // 2)
    return max(LEAST_BUDGET, int(0.9 * share) - PROGRAM_BYTES)


def slurm_allocation(environment: Mapping[str, str]) -> int:
    """Bytes on this node, or 0. A cluster may enforce them by polling, with no cgroup to show for it."""

    def number(name: str) -> int:
        return int(text) if (text := environment.get(name, "")).isdigit() else 0

    megabytes = number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
    return megabytes << 20


def cgroup_rooms(root: Path = Path("/")) -> Iterator[tuple[str, int]]:
    """What is left under each limit above this process. Cached files give way, so they count as free."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            top, limit, used = root / "sys/fs/cgroup", "memory.max", "anon"
        elif "memory" in controllers.split(","):
            top, limit, used = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        for level in (Path(group), *Path(group).parents):
            folder = top / level.relative_to("/")
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                room = int((folder / limit).read_text())
                usage = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                yield str(folder), room - int(usage.get(used, 0))
