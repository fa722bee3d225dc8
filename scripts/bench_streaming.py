"""Run `dkm fit` beyond its memory budget, and print its time and peak memory.

python scripts/bench_streaming.py FOLDER [CASE...]

h5, csv, parquet   a file of ten times the budget, beside the same fit in memory
scaling            the time per iteration, with ten times the rows
files              2,000 small files under a limit of 256 open files
huge               2^31 + 10 rows; needs about 60 GB of disk, and runs only if named

The files are made in FOLDER unless they are there already. Fits read them from the page cache.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np

FEATURES, K = 16, 64
ROWS = {"h5": 16_000_000, "csv": 4_000_000, "parquet": 8_000_000}


def mixture(rows: int, seed: int = 0) -> np.ndarray:
    centres = 3 * np.random.default_rng(K).standard_normal((K, FEATURES), np.float32)
    random = np.random.default_rng(seed)
    return centres[random.integers(K, size=rows)] + random.standard_normal((rows, FEATURES), np.float32)


def write(path: Path, rows: int, seed: int = 0) -> None:
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["data"] = mixture(rows, seed)
        return
    import polars as pl

    frame = pl.DataFrame(mixture(rows, seed))
    frame.write_csv(path, float_precision=5) if path.suffix == ".csv" else frame.write_parquet(path)


def made(path: Path, writer: Callable[[Path], None]) -> Path:
    """Another process writes it, because a child's peak memory starts from its parent's."""
    if not path.exists():
        process = multiprocessing.Process(target=writer, args=(path,))
        process.start()
        process.join()
    return path


def fit(data: Path, output: Path, *options: object) -> dict:
    """The JSON summary, with the whole process's `wall` and `cpu` seconds and `peak` MB."""
    command = [sys.executable, "-m", "dkm", "fit", data, "-o", output, "--json", "--quiet", *options]
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"dkm failed on {data}")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return json.loads(printed) | {"wall": wall, "cpu": cpu, "peak": usage.ru_maxrss / 1024}


def same_results(first: Path, second: Path) -> bool:
    with h5py.File(first) as one, h5py.File(second) as other:
        labels, step = one["labels"], 1 << 20
        spans = (slice(start, start + step) for start in range(0, len(labels), step))
        return (
            one.attrs["inertia"] == other.attrs["inertia"]
            and np.array_equal(one["centers"], other["centers"])
            and all(np.array_equal(labels[span], other["labels"][span]) for span in spans)
        )


def beyond_budget(folder: Path, suffix: str) -> None:
    data = made(folder / f"mixture.{suffix}", partial(write, rows=ROWS[suffix]))
    budget = data.stat().st_size // 10 >> 20
    outputs = folder / "resident.h5", folder / "streamed.h5"
    fit(data, outputs[0], "-k", K)  # compiles, and fills the page cache
    resident = fit(data, outputs[0], "-k", K)
    streamed = fit(data, outputs[1], "-k", K, "--memory", f"{budget}M")
    assert same_results(*outputs), "streaming changed the result"
    print(
        f"{suffix}, {data.stat().st_size >> 20} MB: "
        f"in memory {resident['wall']:.2f} s, {resident['peak']:.0f} MB; "
        f"with --memory {budget}M {streamed['wall']:.2f} s ({streamed['wall'] / resident['wall']:.2f}x; "
        f"{streamed['cpu'] / resident['cpu']:.2f}x in CPU time), "
        f"{streamed['peak']:.0f} MB (budget + {streamed['peak'] - budget:.0f}); same bits"
    )


def scaling(folder: Path) -> None:
    start = folder / "start.npy"
    np.save(start, mixture(K, seed=1))
    each = []
    for name, rows in (("tenth.h5", ROWS["h5"] // 10), ("mixture.h5", ROWS["h5"])):
        data = made(folder / name, partial(write, rows=rows))
        options = ("-k", K, "--init", start, "--tol", 0, "--memory", "64M", "--max-iter")
        # The first run compiles, and fills the page cache.
        _, short, long = (fit(data, folder / "streamed.h5", *options, limit) for limit in (2, 2, 32))
        extra = np.array([long[clock] - short[clock] for clock in ("wall", "cpu")])
        each.append(extra / (long["iterations"] - short["iterations"]))
        print(f"scaling, {rows:,} rows: {1000 * each[-1][0]:.1f} ms an iteration, {long['peak']:.0f} MB")
    wall, cpu = each[1] / each[0]
    print(f"scaling: {wall:.1f}x the time for 10x the rows ({cpu:.1f}x in CPU time)")


def many_files(folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    (folder / "many").mkdir(exist_ok=True)
    for number in range(2000):
        if not (path := folder / "many" / f"part{number}.h5").exists():
            write(path, 1 + number % 500, number)
    outputs = folder / "resident.h5", folder / "streamed.h5"
    for output, memory in zip(outputs, ("1G", "8M"), strict=True):
        summary = fit(folder / "many", output, "-k", K, "--memory", memory)
        print(f"2,000 files, {summary['rows']:,} rows, --memory {memory}: {summary['wall']:.2f} s")
    assert same_results(*outputs), "streaming changed the result"


def write_huge(path: Path) -> None:
    """Alternating 0 and 100, and then ten rows of 200."""
    with h5py.File(path, "w") as file:
        data, block = file.create_dataset("data", (2**31 + 10, 1), np.uint8), np.uint8([[0], [100]] * 2**20)
        for start in range(0, 2**31, len(block)):
            data[start : start + len(block)] = block
        data[2**31 :] = 200


def huge(folder: Path) -> None:
    output = folder / "huge-result.h5"
    summary = fit(made(folder / "huge.h5", write_huge), output, "-k", 3, "--memory", "1G")
    with h5py.File(output) as file:
        assert file["sizes"][()].tolist() == [2**30, 2**30, 10], file["sizes"][()]
        assert file["centers"][:, 0].tolist() == [0, 100, 200]
        assert file["labels"][2**31 - 2 :].tolist() == [0, 1] + [2] * 10
    output.unlink()
    print(f"{summary['rows']:,} rows, --memory 1G: {summary['wall']:.0f} s, {summary['peak']:.0f} MB; exact")


CASES = {suffix: partial(beyond_budget, suffix=suffix) for suffix in ROWS}
CASES |= {"scaling": scaling, "files": many_files, "huge": huge}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:-1], metavar="CASE")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for case in args.cases:
        CASES[case](args.folder)
