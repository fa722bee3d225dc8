"""The folder of compiled kernels, and who fills it.

numba's own cache goes stale when a called function in another file changes, and its writes are not locked.
So the folder is named by the processor and by all kernel sources, and each kernel is compiled under a lock.
"""

import gc
import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.registry import cpu_target

from dkm.kernels.team import cores

Function = Callable[..., Any]

# What numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override.
PROCESSOR = cpu_target.target_context.codegen().magic_tuple()
config: Any = numba.config  # it sets its attributes at import
# A long one that shares few steps with the rest. Each process must compile shared steps for itself.
_FOR_PARTNER = "dkm.kernels.bounds"


class Cache:
    def __init__(self, functions: list[Function], compile_into: Callable[[Function, Path], object]) -> None:
        here = Path(__file__).parent
        digest = hashlib.sha256(repr((PROCESSOR, numba.__version__, sys.version, here)).encode())
        for source in sorted(here.glob("*.py")):
            # numba also compares the time of the file, and would rewrite its cache without our lock.
            digest.update(source.read_bytes() + str(source.stat().st_mtime).encode())
        root = os.environ.get("DKM_CACHE_DIR") or config.CACHE_DIR or platformdirs.user_cache_dir("dkm")
        self.folder = Path(root, f"{PROCESSOR[1]}-{digest.hexdigest()[:16]}")
        self._functions, self._compile_into = functions, compile_into

    def holds(self, function: Function) -> bool:
        return self._path(function, "done").exists()

    def fill(self, announce: Callable[[], None]) -> None:
        """Of the processes that start together, one does this and the others wait."""
        import filelock

        self.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.folder / "lock"):
            if missing := [function for function in self._functions if not self.holds(function)]:
                announce()
                with ExitStack() as ending:
                    ending.callback(gc.set_threshold, *gc.get_threshold())
                    gc.set_threshold(20_000)  # collecting would take a tenth of the compiler's time
                    self._start_partner(missing, ending)
                    self._compile(missing, wait=False)
                    self._compile(missing, wait=True)

    def help(self) -> None:
        """The partner's work."""
        self._compile(sorted(self._functions, key=lambda each: each.__module__ != _FOR_PARTNER), wait=False)

    def _compile(self, functions: Iterable[Function], wait: bool) -> None:
        import filelock

        for function in functions:
            with suppress(filelock.Timeout), filelock.FileLock(self._path(function, "lock"), blocking=wait):
                if not self.holds(function):
                    self._compile_into(function, self.folder)
                    self._path(function, "done").touch()

    def _start_partner(self, functions: list[Function], ending: ExitStack) -> None:
        """A second process, as the compiler holds the GIL. Nothing depends on how far it gets."""
        from subprocess import DEVNULL, Popen

        if cores() == 1 or len(functions) == 1 or hasattr(sys, "frozen") or not sys.executable:
            return
        modules = ", ".join(dict.fromkeys(function.__module__ for function in functions))
        program = f"import {modules}, dkm.kernels.build as build; build.cache().help()"
        command, path = [sys.executable, "-P", "-c", program], os.pathsep.join(map(str, sys.path))
        env = os.environ | {"DKM_CACHE_DIR": str(self.folder.parent), "PYTHONPATH": path}
        with suppress(OSError):
            partner = ending.enter_context(
                Popen(command, env=env, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            )
            ending.callback(partner.kill)

    def _path(self, function: Function, ending: str) -> Path:
        return self.folder / f"{function.__module__}.{function.__name__}.{ending}"
