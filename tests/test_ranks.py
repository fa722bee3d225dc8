"""Runs tests/mpi/ as real MPI jobs."""

from pathlib import Path

import pytest

# Through `-m mpi4py` and with -x, a test that fails on one rank aborts the job instead of hanging it.
PYTEST = ("-m", "mpi4py", "-m", "pytest", "-x", "-q", "--with-mpi", "-p", "no:cacheprovider")


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_on_ranks(dkm, mpiexec, ranks):
    done = dkm(
        Path(__file__).parent / "mpi",
        program=PYTEST,
        under=mpiexec(ranks),
        env={"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "UCX_TLS": "self,sm", "EXPECTED_RANKS": str(ranks)},
        timeout=280,
    )
    assert done.stdout.count(" passed") == ranks
    assert "skipped" not in done.stdout
