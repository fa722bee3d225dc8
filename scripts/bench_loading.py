"""Time dkm's loader beside a bare h5py read and pandas.read_csv, from the page cache.

python scripts/bench_loading.py FOLDER [--only csv]

The files are made in FOLDER (2.5 GB) unless they are there already. Each figure is the best of nine, in one
process with the libraries imported, and a sample of the values is checked against the peer's.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import psutil

from dkm.comm import Comm
from dkm.io.load import load
from dkm.io.table import Selection


def normal(rows: int, dtype: type = np.float64) -> np.ndarray:
    return 10 * np.random.default_rng(0).standard_normal((rows, 16), dtype)


def write_hdf5(path: Path, rows: int, **layout: object) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=normal(rows, np.float32), **layout)


def read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["data"][()]


CASES: dict[str, tuple[Callable[[Path], object], Callable[[Path], object]]] = {
    "contiguous.h5": (lambda path: write_hdf5(path, 16_000_000), read_hdf5),
    "chunked.h5": (lambda path: write_hdf5(path, 4_000_000, chunks=True), read_hdf5),
    "gzip.h5": (lambda path: write_hdf5(path, 2_000_000, chunks=(16384, 16), compression=1), read_hdf5),
    "17-digits.csv": (lambda path: pl.DataFrame(normal(1_660_000)).write_csv(path), pd.read_csv),
    "4-decimals.csv": (
        lambda path: pl.DataFrame(normal(4_000_000)).write_csv(path, float_precision=4),
        pd.read_csv,
    ),
}


def read_with_dkm(path: Path) -> np.ndarray:
    table = load([str(path)], Selection(), Comm(), None, len(psutil.Process().cpu_affinity()))
    (block,) = table.shard.blocks()
    return block.values


def seconds(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """On the clock, and of the processor over all threads."""
    start, used = time.perf_counter(), time.process_time()
    kept = read(path)  # noqa: F841 - freeing it is no part of reading
    return time.perf_counter() - start, time.process_time() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="part of a file's name")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    print(f"h5py {h5py.__version__}, pandas {pd.__version__}, polars {pl.__version__}")
    print(f"{'file':16}{'MB':>6}{'peer s':>9}{'dkm s':>9}{'peer / dkm':>12}{'in CPU time':>13}")
    for name, (write, peer) in CASES.items():
        if args.only not in name:
            continue
        path = args.folder / name
        if not path.exists():
            write(path)
        # pandas does not round its last digit correctly by default.
        assert np.allclose(read_with_dkm(path)[::101], np.asarray(peer(path))[::101], rtol=1e-11, atol=0)
        theirs, ours = np.min([(seconds(peer, path), seconds(read_with_dkm, path)) for _ in range(9)], axis=0)
        size, (clock, cpu) = path.stat().st_size / 1e6, theirs / ours
        print(f"{name:16}{size:6.0f}{theirs[0]:9.3f}{ours[0]:9.3f}{clock:12.2f}{cpu:13.2f}", flush=True)


if __name__ == "__main__":
    main()
