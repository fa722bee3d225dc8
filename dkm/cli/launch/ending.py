"""The last message and the exit status."""

import argparse
import sys
import traceback

from dkm.errors import DkmError, Stopped


def explain(error: BaseException, args: argparse.Namespace | None = None, aloud: bool = True) -> int:
    """Print why the job ends, and give its exit status. Only a fault in dkm itself shows a traceback."""
    if isinstance(error, KeyboardInterrupt) and hasattr(args, "checkpoint_every"):
        error = Stopped(f"stopped by {error} with nothing new to save. Run the same command again")
    if isinstance(error, Stopped):
        message = f"dkm: {error}"
    elif isinstance(error, KeyboardInterrupt):
        message = f"dkm: interrupted by {str(error) or 'SIGINT'}"
    elif isinstance(error, MemoryError):
        message = f"dkm: error: out of memory: {error}. Lower --memory, or use more hosts"
    elif isinstance(error, DkmError | OSError):
        message = f"dkm: error: {error}"
    else:
        message = "".join(traceback.format_exception(error)).rstrip()
    if aloud and not isinstance(error, BrokenPipeError):
        print(message, file=sys.stderr, flush=True)
    return error.status if isinstance(error, DkmError) else 1
