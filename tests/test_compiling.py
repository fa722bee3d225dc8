"""The first run, on a few small kernels that note each time they are compiled."""

import pytest

KERNELS = """
from numba.core import event
from dkm.kernels import build

class Diary(event.Listener):
    def on_start(self, compiling):
        with open("compiled", "a") as file:
            print(compiling.data["dispatcher"].py_func.__name__, file=file)
    def on_end(self, compiling):
        pass

event.register("numba:compile", Diary())
build.on_compile = lambda: print("compiling")
""" + "".join(f"@build.kernel\ndef times{n}(x: int) -> int:\n    return {n} * x\n" for n in range(12))
USE = "import small; print(sum(getattr(small, f'times{n}')(2) for n in range(12)))"


@pytest.fixture
def start(dkm, tmp_path):
    (tmp_path / "small.py").write_text(KERNELS)
    return lambda before="", cache="cache": dkm.start(
        program=("-c", before + USE), env={"DKM_CACHE_DIR": str(tmp_path / cache)}
    )


def compiled(folder):
    return sorted((folder / "compiled").read_text().split())


EACH_ONCE = sorted(f"times{n}" for n in range(12))


def test_processes_that_start_together_compile_each_kernel_once(dkm, start, tmp_path):
    outputs = [dkm.finish(process).stdout for process in [start() for _ in range(3)]]
    assert sorted(outputs) == ["132\n", "132\n", "compiling\n132\n"]
    assert dkm.finish(start()).stdout == "132\n"
    assert compiled(tmp_path) == EACH_ONCE


@pytest.mark.parametrize("interpreter", ["missing", "false", None])
def test_a_partner_that_fails_does_no_harm(dkm, start, tmp_path, interpreter):
    done = dkm.finish(start(f"import sys, dkm.kernels.build; sys.executable = {interpreter!r}; "))
    assert (done.stdout, done.stderr) == ("compiling\n132\n", "")
    assert compiled(tmp_path) == EACH_ONCE


def test_without_a_folder_the_kernels_still_run(dkm, start):
    done = dkm.finish(start(cache="small.py/cache"))
    assert done.stdout == "132\n"
    assert "set DKM_CACHE_DIR" in done.stderr
