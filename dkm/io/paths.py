"""From the user's paths, globs and folders to files."""

import glob
import os
import re
import socket
import zlib
from pathlib import Path

from dkm.errors import InputError

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_TABLES = (
    *HDF5_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    *PARQUET_SUFFIXES,
    ".npy",
    *TEXT_SUFFIXES,
    *(suffix + ".gz" for suffix in TEXT_SUFFIXES),
)
UNLIKE_COPIES = "If each site has its own rows, put {host} or {rank} in the path; if not, copy the file again"
_STAMP_BYTES = 8192
_NOT_DATA = (".", "_", "~$", "readme", "license")  # hidden files, Spark's markers, Excel's locks


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts part2 before part10."""
    runs = re.split(r"(\d{1,100})", name)
    return [int(run) if index % 2 else run for index, run in enumerate(runs)], name


def at_site(pattern: str, rank: int) -> str:
    return pattern.replace("{rank}", str(rank)).replace("{host}", socket.gethostname())


def stamp(path: str) -> int:
    """A checksum of a few stretches of a file, which tells it from another of the same name."""
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        checksum = size & 0xFFFFFFFF
        for quarter in range(5):
            file.seek(max(0, size - _STAMP_BYTES) * quarter // 4)
            checksum = zlib.crc32(file.read(_STAMP_BYTES), checksum)
    return checksum


def expand(pattern: str) -> list[str]:
    """The files of a path, a glob or a folder, in natural order."""
    pattern = os.path.expanduser(pattern)
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not matches:
        raise InputError(f"{pattern}: no such file")
    files = set()
    for match in matches:
        if os.path.isdir(match):
            files.update(_tables_under(match))
        elif os.path.isfile(match):
            files.add(match)
        else:
            raise InputError(f"{match} is a pipe, a device or a broken link; give a regular file")
    if not files:
        raise InputError(f"{pattern} holds no HDF5, text, Parquet, NumPy or Excel tables; name the files")
    return sorted(files, key=natural)


def _tables_under(folder: str) -> list[str]:
    files = []
    for entry in Path(folder).iterdir():
        name = entry.name.lower()
        if name.startswith(_NOT_DATA):
            continue
        if entry.is_dir():
            files += _tables_under(str(entry))
        elif name.endswith(_TABLES):
            files.append(str(entry))
    return files
