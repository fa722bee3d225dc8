"""One rank's exception, in a form that can be raised on the others."""

import pickle
import socket
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from dkm.errors import DkmError, Stopped


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    while error is not None:
        yield error
        error = error.__context__


def interruption(error: BaseException | None) -> KeyboardInterrupt | None:
    """The signal behind an error. Compiled code hands one on inside an error of its own."""
    return next((cause for cause in causes(error) if isinstance(cause, KeyboardInterrupt)), None)


class Failure(NamedTuple):
    error: BaseException
    place: str
    trace: str

    @classmethod
    def of(cls, error: BaseException, rank: int) -> "Failure":
        try:
            copy = pickle.loads(pickle.dumps(error))
        except Exception:
            copy = RuntimeError(f"{type(error).__name__}: {error}")
        return cls(copy, f"rank {rank} on {socket.gethostname()}", "".join(traceback.format_exception(error)))

    def located(self) -> BaseException:
        """The error, saying where it arose."""
        if isinstance(self.error, Stopped | KeyboardInterrupt):
            return self.error
        if isinstance(self.error, DkmError):
            self.error.args = (f"{self.place}: {self.error}",)
        elif isinstance(self.error, OSError):
            return OSError(f"{self.place}: {self.error}")
        elif isinstance(self.error, MemoryError):
            return MemoryError(f"{self.place}: {str(self.error) or 'an allocation failed'}")
        else:
            self.error.add_note(f"Raised by {self.place}:\n{self.trace}")
        return self.error
