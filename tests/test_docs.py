"""The examples in README.md, and in each page under docs/ that holds `<!-- examples: run -->`, must work.

A page's `sh` and `python` blocks run in order in an empty folder beside a copy of data/. Lines that
install, build or need other hosts are not run, nor is a block after `<!-- not run: reason -->`.
Every dkm command on every page, run or not, must at least be one that dkm accepts.
"""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from itertools import groupby, takewhile
from pathlib import Path

import pytest

from dkm.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN = [page for page in PAGES if page.name == "README.md" or "<!-- examples: run -->" in page.read_text()]

BLOCK = re.compile(r"^(<!-- not run.*-->\s+)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
RUNNABLE = re.compile(
    r"(dkm|mpirun|mpiexec|python(?! -m (pip|venv)| scripts/)|cat|head|ls|mkdir|printf|echo) "
)
NEEDS_A_CLUSTER = re.compile(r"--hostfile|-n \d\d")


def steps(page):
    """(language, code, whether to run it) for each shell command and each Python block."""
    for skipped, language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            yield "python", code, not skipped
        elif language in ("sh", "bash", "shell", "console", ""):
            for line in code.replace("\\\n", " ").splitlines():
                if language != "console" or line.startswith("$ "):
                    line = line.removeprefix("$ ").strip()
                    yield (
                        "sh",
                        line,
                        not skipped and RUNNABLE.match(line) and not NEEDS_A_CLUSTER.search(line),
                    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_are_well_formed(page):
    for language, code, _ in steps(page):
        if language == "python":
            compile(code, page.name, "exec")
        elif command := re.match(r"(?:(?:mpirun|mpiexec|srun) .*?)?\bdkm ([a-z]+ .*)", code):
            words = list(
                takewhile(lambda word: word[0] not in "|>&;", shlex.split(command[1], comments=True))
            )
            if not any("$" in word or word in ("--help", "...") for word in words):
                assert callable(build_parser().parse_args(words).run)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", RUN, ids=lambda page: page.name)
def test_examples_run(page, dkm, tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    program = tmp_path / ".bin" / "dkm"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m dkm "$@"\n')
    program.chmod(0o755)
    env = {"PATH": os.pathsep.join([str(program.parent), sysconfig.get_path("scripts"), os.environ["PATH"]])}

    script = ""
    for language, group in groupby((step for step in steps(page) if step[2]), key=lambda step: step[0]):
        code = "\n".join(step[1] for step in group) + "\n"
        if language == "python":
            script += code  # a block may use the names of those before it
            dkm(program=("-c", script), env=env, timeout=300)
        else:
            dkm(under=("sh", "-exc", code), program=(), env=env, timeout=300)
