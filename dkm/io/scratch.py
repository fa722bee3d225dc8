"""Temporary files for what does not fit in memory. They have no name, so even a killed run leaves none."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from dkm.errors import DkmError

CURE = "set TMPDIR to a folder on a larger disk, raise --memory, or use more machines"


def folder() -> str:
    """/var/tmp rather than /tmp, which is often small or held in memory."""
    return os.environ.get("TMPDIR") or (
        "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    )


def free_bytes() -> int:
    with writing():
        return shutil.disk_usage(folder()).free


def new_file(in_memory_up_to: int = 0) -> IO[bytes]:
    with writing():
        if in_memory_up_to:
            return tempfile.SpooledTemporaryFile(in_memory_up_to, dir=folder())
        return tempfile.TemporaryFile(dir=folder())


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = CURE if full else "set TMPDIR to a folder that can be written"
        raise DkmError(f"cannot keep temporary data in {folder()}: {error.strerror}; {cure}") from error
