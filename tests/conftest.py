import os
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from jobs import ROOT

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")
PATH = os.pathsep.join([str(MPIEXEC.parent), os.environ["PATH"]])

settings.register_profile("dkm", derandomize=True, deadline=None, database=None)
settings.load_profile("dkm")

# These need a launcher, root or a package index: test_ranks.py and the Makefile name them.
collect_ignore = ["mpi", "lan", "slurm", "install"]


class Commands:
    """Runs programs in a test's own folder, under a time-out, and leaves none of them behind."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def __call__(self, *args, status=0, timeout=120, **options):
        """Run dkm to its end, and check the exit status unless that is None."""
        return self.finish(self.start(*args, **options), status, timeout)

    def shell(self, command, **options):
        """Run a line of shell, with this environment's programs first on PATH."""
        return self(command, interpreter="sh", program=("-ec",), **options)

    def start(self, *args, under=(), interpreter=sys.executable, program=("-m", "dkm"), cwd=None, env=None):
        """Start dkm, or another `program`, perhaps `under` a launcher."""
        process = subprocess.Popen(
            [str(word) for word in (*under, interpreter, *program, *args)],
            cwd=cwd or self.folder,
            env={**os.environ, "PYTHONPATH": str(ROOT), "PATH": PATH, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def finish(self, process, status=0, timeout=120):
        stdout, stderr = process.communicate(timeout=timeout)
        assert status in (None, process.returncode), f"exit status {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def close(self):
        for process in self.started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@pytest.fixture
def dkm(tmp_path):
    """`dkm("fit", path, "-k", 3, status=0)` runs the command line in `tmp_path`."""
    commands = Commands(tmp_path)
    yield commands
    commands.close()


@pytest.fixture(scope="session")
def mpiexec():
    """`dkm(..., under=mpiexec(3))` runs on three ranks of the bundled launcher."""
    return lambda ranks: (MPIEXEC, "-n", ranks)
