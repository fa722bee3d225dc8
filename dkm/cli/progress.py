"""Progress on standard error: a bar on a terminal, timed lines in a log, and nothing for short work."""

import os
import sys
import threading
import time
from datetime import timedelta

from dkm.cli import text
from dkm.comm import Comm
from dkm.journal import Journal

_QUIET_SECONDS = 1.0
_BAR_WIDTH = 24


class Progress(Journal):
    """A tick only notes where the work is. A thread shows it, so the clock runs during long steps too."""

    def __init__(self, comm: Comm, quiet: bool, stage: str = "reading") -> None:
        self._quiet = quiet
        self._place: tuple[str, int, int | None] = (stage, 0, None)
        self._start = time.monotonic()
        self._on_terminal = text.TERMINAL_WIDTH in os.environ
        self._drawn = 0
        self._over = threading.Event()
        show = self._draw_bars if self._on_terminal else self._log_lines
        self._thread = threading.Thread(target=show, daemon=True) if comm.rank == 0 and not quiet else None

    def __enter__(self) -> "Progress":
        if self._thread:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._thread:
            self._thread.join()
            self._overwrite("")

    def tick(self, stage: str, done: int = 0, limit: int | None = None) -> None:
        self._place = (stage, done, limit)

    def say(self, message: str) -> None:
        """A line that stays, from whichever rank calls this."""
        if not self._quiet:
            self._overwrite("")
            print(message, file=sys.stderr, flush=True)

    def announce_compiling(self) -> None:
        from dkm import fitting  # noqa: F401  so that all of k-means is compiled at one go
        from dkm.kernels import build

        def announce() -> None:
            self.say("Compiling for this processor. This happens once.")
            build.on_compile = lambda: None

        build.on_compile = announce

    def _draw_bars(self) -> None:
        pause = _QUIET_SECONDS
        while not self._over.wait(pause):
            _, done, limit = self._place
            bar = f"[{'#' * (_BAR_WIDTH * min(done, limit) // limit):-<{_BAR_WIDTH}}] " if limit else ""
            self._overwrite(f"{self._clock()} {bar}{self._describe()}"[: text.width() - 1])
            pause = 0.1

    def _log_lines(self) -> None:
        pause = 2 * _QUIET_SECONDS
        while not self._over.wait(pause):
            print(f"[{self._clock()}] {self._describe()}", file=sys.stderr, flush=True)
            pause = min(1.5 * pause, 60)

    def _overwrite(self, line: str) -> None:
        if line or self._drawn:
            print(f"\r{line:<{self._drawn}}\r", end="", file=sys.stderr, flush=True)
            self._drawn = len(line)

    def _clock(self) -> timedelta:
        return timedelta(seconds=int(time.monotonic() - self._start))

    def _describe(self) -> str:
        stage, done, limit = self._place
        return stage + (f" {done:,}" if done or limit else "") + (f" of {limit:,}" if limit else "")
