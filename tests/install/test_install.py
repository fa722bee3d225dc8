"""dkm as users install it, outside the checkout. Run by `make test-install`."""

import json
import subprocess
import sys

import pytest
from jobs import IRIS, ROOT


def run(*command, **options):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=280, **options
    ).stdout


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_ranks_start_with_the_environment_off_the_path(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, requirement)
        (requirement,) = tmp_path.glob("dkm-*.whl")
    programs = tmp_path / "environment" / "bin"
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "pip", "install", "--quiet", "--no-compile", requirement)
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    summary = json.loads(
        run(programs / "dkm", "fit", IRIS, "-k", "3", "-n", "2", "--json", cwd=tmp_path, env=bare)
    )
    assert (summary["ranks"], sum(summary["sizes"])) == (2, 150)
