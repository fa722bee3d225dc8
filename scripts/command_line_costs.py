"""Time and peak memory of `dkm fit` as a whole process, beside the obvious scikit-learn script.

python scripts/command_line_costs.py [--gigabytes 1] [--folder SCRATCH] [--only start|first-run|large|wide]
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

IRIS = Path(__file__).resolve().parents[1] / "data" / "iris.csv"
DKM = (sys.executable, "-m", "dkm")
FEATURES, K = 16, 64

OBVIOUS = """
import sys, h5py, numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
path, k = sys.argv[1], int(sys.argv[2])
if path.endswith(".csv"):
    rows = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4))
else:
    rows = h5py.File(path)["data"][:]
model = KMeans(k, random_state=0).fit(StandardScaler().fit_transform(rows))
with h5py.File("obvious.h5", "w") as out:
    out["labels"], out["centers"] = model.labels_, model.cluster_centers_
print(model.inertia_)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def cost(*command: object, repeats: int = 1, **variables: str) -> Cost:
    """The run of median length."""
    # These would hold the peer to an old BLAS kernel.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")} | variables
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=env)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        runs.append(Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output))
    return statistics.median_low(runs)


def compare(name: str, path: Path | str, k: int, repeats: int) -> Cost:
    ours = cost(*DKM, "fit", path, "-k", k, "-o", "run.h5", "--json", "--quiet", repeats=repeats)
    theirs = cost(sys.executable, "-c", OBVIOUS, path, k, repeats=repeats)
    figures = json.loads(ours.output)
    print(
        f"{name}: dkm {ours.seconds:.2f} s ({figures['seconds']:.2f} s reading and fitting), "
        f"{ours.megabytes:.0f} MB, inertia {figures['inertia']:.6g}; "
        f"script {theirs.seconds:.2f} s, {theirs.megabytes:.0f} MB, inertia {float(theirs.output):.6g}; "
        f"dkm is {theirs.seconds / ours.seconds:.1f}x as fast"
    )
    return ours


def start() -> None:
    print(f"dkm --help: {cost(*DKM, '--help', repeats=5).seconds:.2f} s")
    compare("Iris", IRIS, 3, repeats=5)


def first_run() -> None:
    cold = cost(
        *DKM, "fit", IRIS, "-k", 3, "-o", "run.h5", "--quiet", DKM_CACHE_DIR=str(Path("cache").resolve())
    )
    print(f"Iris with an empty kernel cache: {cold.seconds:.1f} s")


def generate(gigabytes: float, features: int, k: int) -> int:
    """Writes large.h5, and returns its rows."""
    rows = int(gigabytes * 1e9 / (4 * features))
    Path("large.h5").unlink(missing_ok=True)
    cost(
        *DKM, "generate", "--rows", rows, "-d", features, "-k", k, "--spread", 3, "-o", "large.h5", "--quiet"
    )
    return rows


def bound(gigabytes: float, rows: int) -> str:
    return f"1.5x the data + 16 bytes a row + 250 MB: {1500 * gigabytes + 16e-6 * rows + 250:.0f} MB"


def large(gigabytes: float) -> None:
    rows = generate(gigabytes, FEATURES, K)
    compare(f"{rows:,} x {FEATURES} float32, k = {K}", "large.h5", K, repeats=1)
    print(" ", bound(gigabytes, rows))


def wide(gigabytes: float) -> None:
    """Here the search's sample and its copies of the centres take much room."""
    for features, k in ((4000, 24), (768, 256), (768, 1024)):
        rows = generate(gigabytes, features, k)
        peak = cost(*DKM, "fit", "large.h5", "-k", k, "-o", "run.h5", "--quiet").megabytes
        print(f"{rows:,} x {features} float32, k = {k}: {peak:.0f} MB; {bound(gigabytes, rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=("start", "first-run", "large", "wide"))
    parser.add_argument("--gigabytes", type=float, default=1.0, help="size of the large file")
    parser.add_argument("--folder", help="where to put it")
    args = parser.parse_args()
    parts = {
        "start": start,
        "first-run": first_run,
        "large": lambda: large(args.gigabytes),
        "wide": lambda: wide(args.gigabytes),
    }
    with tempfile.TemporaryDirectory(dir=args.folder) as folder, contextlib.chdir(folder):
        cost(*DKM, "fit", IRIS, "-k", 3, "-o", "run.h5")  # compiles, if that is still to do
        for name in [args.only] if args.only else parts:
            parts[name]()


if __name__ == "__main__":
    main()
