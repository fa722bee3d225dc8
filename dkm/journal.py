"""What a running fit tells the outside: progress, and the state from which it could resume."""

import numpy as np

State = dict[str, np.ndarray]


class Journal:
    """The silent journal. Every rank makes the same calls with the same values."""

    def recall(self, stage: str) -> State | None:
        """The state last kept for this stage by an interrupted run."""
        return None

    def keep(self, stage: str, **state: np.ndarray) -> None:
        """Replace the stage's state. The caller does not change these arrays afterwards."""

    def tick(self, stage: str, done: int, limit: int | None = None) -> None:
        """Report progress, after a collective. Here a run may save its kept state, or raise Stopped."""


class Chapter(Journal):
    """A titled part of a longer job. Its stages are its own."""

    def __init__(self, whole: Journal, title: str) -> None:
        self._whole, self._title = whole, title

    def recall(self, stage: str) -> State | None:
        return self._whole.recall(f"{self._title}: {stage}")

    def keep(self, stage: str, **state: np.ndarray) -> None:
        self._whole.keep(f"{self._title}: {stage}", **state)

    def tick(self, stage: str, done: int, limit: int | None = None) -> None:
        self._whole.tick(f"{self._title}: {stage}", done, limit)


SILENT = Journal()
