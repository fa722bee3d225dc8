"""Which reader a file needs. Each is imported only when its format turns up."""

from importlib import import_module

from dkm.errors import InputError
from dkm.io import paths
from dkm.io.readers.source import Source, reading
from dkm.io.table import Selection

# A file's first bytes decide. Its name counts only without them, so a damaged file gets the right message.
_FORMATS = {
    "hdf5": (b"\x89HDF", paths.HDF5_SUFFIXES),
    "parquet": (b"PAR1", paths.PARQUET_SUFFIXES),
    "npy": (b"\x93NUMPY", (".npy",)),
    "workbook": (b"\xd0\xcf\x11\xe0", paths.WORKBOOK_SUFFIXES),
}
_UNSUPPORTED = {
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): "a netCDF-3 file; convert it with `nccopy -k nc4`",
    (b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9"): "an archive; unpack it, or use gzip",
}


def survey(path: str, selection: Selection, threads: int) -> Source:
    with reading(path), open(path, "rb") as file:
        start = file.read(8)
    reader = _reader(path, start)
    if reader == "text":
        for magic, kind in _UNSUPPORTED.items():
            if start.startswith(magic):
                raise InputError(f"{path} is {kind}")
    return import_module(f"dkm.io.readers.{reader}").survey(path, selection, threads)


def is_result(path: str) -> bool:
    return path.lower().endswith(paths.HDF5_SUFFIXES) and import_module("dkm.io.readers.hdf5").is_result(path)


def _reader(path: str, start: bytes) -> str:
    by_content = [name for name, (magic, _) in _FORMATS.items() if start.startswith(magic)]
    by_name = [name for name, (_, suffixes) in _FORMATS.items() if path.lower().endswith(suffixes)]
    return "text" if start.startswith(b"CDF") else (*by_content, *by_name, "text")[0]
