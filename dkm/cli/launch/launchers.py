"""Recognizing the launcher that started this process, and choosing the MPI library that speaks to it."""

import os
from typing import NamedTuple

OWN_VARIABLE = "DKM_LAUNCHED"
MOST_RANKS_IN_A_RING = 8
ONE_HOST = {"UCX_TLS": "self,sm"}  # or every rank would listen on the network


class Launcher(NamedTuple):
    name: str
    rank: int
    size: int
    needs_open_mpi: bool = False


def detect() -> Launcher | None:
    # Inside an allocation mpirun starts its daemons through srun, so SLURM's variables come last.
    env = os.environ
    if "OMPI_COMM_WORLD_SIZE" in env:
        rank, size = int(env["OMPI_COMM_WORLD_RANK"]), int(env["OMPI_COMM_WORLD_SIZE"])
        return Launcher("Open MPI's mpirun", rank, size, needs_open_mpi=True)
    if "PMI_SIZE" in env:
        by_srun = "SLURM_STEP_NUM_TASKS" in env and "MPI_LOCALNRANKS" not in env
        name = "dkm" if OWN_VARIABLE in env else "srun --mpi=pmi2" if by_srun else "MPICH's mpiexec"
        return Launcher(name, int(env.get("PMI_RANK", 0)), int(env["PMI_SIZE"]))
    # A shell from `srun --pty` sees the step's task count, but runs its commands once.
    if "SLURM_STEP_NUM_TASKS" in env and "SLURM_PTY_PORT" not in env:
        pmix = "PMIX_RANK" in env
        rank, size = int(env.get("SLURM_PROCID", 0)), int(env["SLURM_STEP_NUM_TASKS"])
        return Launcher("srun --mpi=pmix" if pmix else "srun", rank, size, needs_open_mpi=pmix)
    return None


def prepare(launcher: Launcher, cores: int) -> None:
    """Set what MPI reads as it starts. The user's own settings win."""
    env = os.environ
    if launcher.needs_open_mpi:
        env.setdefault("MPI4PY_MPIABI", "openmpi")
    env.setdefault("UCX_LOG_FILE", "stderr")  # not standard output, which may be JSON
    local_ranks = int(env.get("MPI_LOCALNRANKS", 1))
    if local_ranks > cores:
        env.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
    if local_ranks == launcher.size:
        env.update(ONE_HOST | dict(env))
    elif launcher.size <= MOST_RANKS_IN_A_RING:
        # A ring keeps every link busy at once, but takes two steps for each rank.
        env.setdefault("MPIR_CVAR_IALLREDUCE_INTRA_ALGORITHM", "tsp_ring")


def cure(launcher: Launcher) -> str:
    """What to do when the launcher and the library do not understand each other."""
    if launcher.name == "srun":
        return "Use `srun --mpi=pmi2`, or `srun --mpi=pmix` with Open MPI"
    if launcher.needs_open_mpi:
        return (
            "Set MPI4PY_LIBMPI to Open MPI's libmpi.so (or load its module) and unset MPI4PY_MPIABI, "
            "or start the ranks with `dkm ... -n N` or `srun --mpi=pmi2`"
        )
    return "Unset MPI4PY_MPIABI and MPI4PY_LIBMPI, or use that library's own launcher"
