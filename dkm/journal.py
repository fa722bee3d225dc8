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


SILENT = Journal()
