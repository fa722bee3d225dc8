"""Files that appear whole or not at all."""

import errno
import glob
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dkm.errors import DkmError, InputError

StrPath = str | os.PathLike[str]

# h5py and Polars raise errors of their own that only quote the system's number.
_QUOTED_ERRNO = re.compile(r"(?:\[Errno|errno =|os error) (\d+)")


@contextmanager
def replacing(target: StrPath) -> Iterator[Path]:
    """Yield an empty draft beside `target`, which takes its place if the block ends without an error."""
    with draft_for(target) as draft:
        yield draft
        real = Path(target).resolve()  # write through a link, not over it
        if real.exists():
            shutil.copymode(real, draft)
        _flush(draft)
        draft.replace(real)


@contextmanager
def draft_for(target: StrPath) -> Iterator[Path]:
    """Yield an empty hidden file beside `target`, and remove it afterwards."""
    real = Path(target).resolve()
    draft = real.with_name(f".{real.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        if real.exists() and not real.is_file():
            raise InputError(f"cannot write {target}: it is a folder or a device. Name a file")
        if real.exists() and not os.access(real, os.W_OK):
            raise InputError(f"cannot write {target}: it is read-only. Choose another name")
        draft.touch(exist_ok=False)
    except FileNotFoundError:
        raise InputError(f"cannot write {target}: there is no folder {real.parent}. Create it") from None
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}. Choose another place") from None
    try:
        yield draft
    except Exception as error:
        quoted = _QUOTED_ERRNO.search(str(error))
        if quoted and int(quoted[1]) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise no_room(target, os.strerror(int(quoted[1]))) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(target: Path) -> list[Path]:
    """The drafts of running or killed jobs."""
    real = target.resolve()
    return list(real.parent.glob(f".{glob.escape(real.name[:50])}.????????.tmp"))


def claim(draft: Path, target: StrPath) -> bool:
    """Give a finished draft the name `target`, unless that is taken, even by a job that ends right now."""
    _flush(draft)
    try:
        try:
            os.link(draft, target)
        except OSError:  # the name is taken, or this file system has no hard links
            Path(target).touch(exist_ok=False)
            draft.replace(target)
    except FileExistsError:
        return False
    return True


def check_writable(target: StrPath, size: int = 0) -> None:
    """Fail now, before long work, if `size` bytes could not be written to `target`."""
    with draft_for(target) as draft:
        disk = shutil.disk_usage(draft)
    if disk.total and disk.free < size:  # some network mounts report no size at all
        raise no_room(target, f"it needs {size:,} bytes and the disk has {disk.free:,} free")


def no_room(target: StrPath, reason: str) -> DkmError:
    return DkmError(f"cannot write {target}: {reason}. Free some space or choose another disk")


def _flush(path: Path) -> None:
    # Otherwise a power cut could leave the new name on a file without its content.
    with path.open("rb") as file:
        os.fsync(file.fileno())
