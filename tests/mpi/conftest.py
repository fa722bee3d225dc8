"""Every test here runs on each rank of a real job. By hand:

mpiexec -n 3 python -m mpi4py -m pytest -x --with-mpi tests/mpi
"""

import os

import pytest
from mpi4py import MPI

from dkm.comm import wrap


def pytest_collection_modifyitems(config, items):
    size = MPI.COMM_WORLD.size
    if not config.getoption("--with-mpi") or size < 2 or size != int(os.environ.get("EXPECTED_RANKS", size)):
        raise pytest.UsageError(f"these tests need --with-mpi and connected ranks, and have {size}")
    for item in items:
        item.add_marker(pytest.mark.mpi)
        item.add_marker(pytest.mark.timeout(120, method="thread"))  # no signal handler runs inside MPI


@pytest.fixture(scope="session")
def world():
    """The mpi4py communicator."""
    return MPI.COMM_WORLD


@pytest.fixture(scope="session")
def comm(world):
    return wrap(world)


@pytest.fixture
def shared_path(world, tmp_path):
    """One empty folder for all ranks. `tmp_path` is each rank's own."""
    return world.bcast(tmp_path)
