"""Time of a k sweep beside a scikit-learn loop, and time and size of a large report. All as whole processes.

python scripts/sweep_and_report_costs.py [--only sweep|report|choices] [--sipu FOLDER] [--folder SCRATCH]
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from command_line_costs import DKM, IRIS, cost

SWEEPS = ((2, 1), (16, 1), (16, 4), (64, 4))  # features, and the spread of the clusters
SIPU = {"s1": 15, "s3": 15, "a3": 50, "unbalance": 8, "birch1": 100}

# It only fits. The measures that dkm adds would take it far longer.
LOOP = """
import json, sys, time, h5py
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
start = time.perf_counter()
rows = StandardScaler().fit_transform(h5py.File(sys.argv[1])["data"][:])
inertias = [float(KMeans(k, random_state=0).fit(rows).inertia_) for k in range(2, 21)]
print(json.dumps({"inertias": inertias, "seconds": time.perf_counter() - start}))
"""


def generate(rows: int, features: int, k: int, *more: object) -> None:
    cost(*DKM, "generate", "--rows", rows, "-d", features, "-k", k, "--replace", "--quiet", *more)


def sweep(features: int, spread: float) -> None:
    generate(10**6, features, 10, "--spread", spread, "--imbalance", 4, "-o", "million.h5")
    ours = cost(*DKM, "fit", "million.h5", "-k", "2..20", "-o", "run.h5", "--json", "--quiet", repeats=3)
    theirs = cost(sys.executable, "-c", LOOP, "million.h5")
    found, loop = json.loads(ours.output), json.loads(theirs.output)
    ratios = [line["inertia"] / other for line, other in zip(found["sweep"], loop["inertias"], strict=True)]
    print(
        f"1,000,000 x {features}, spread {spread}, -k 2..20: dkm {ours.seconds:.2f} s, chose {found['k']}; "
        f"loop {theirs.seconds:.2f} s; {theirs.seconds / ours.seconds:.1f}x as fast, "
        f"{loop['seconds'] / found['seconds']:.1f}x without start-up; "
        f"inertia {min(ratios):.3f} to {max(ratios):.3f} of the loop's",
        flush=True,
    )


def report(features: int, k: int) -> None:
    generate(10**7, features, k, "--sites", 12, "-o", "sites")
    cost(
        *DKM, "fit", "sites", "-k", k, "--class-column", "class", "--max-iter", 10, "-o", "run.h5", "--quiet"
    )
    for name, inputs in (("alone", ()), ("with its inputs", ("sites",))):
        made = cost(*DKM, "report", "run.h5", *inputs, "-o", "report.html", "--quiet")
        size = Path("report.html").stat().st_size / 1e6
        print(
            f"10,000,000 x {features}, k = {k}, 12 files, {name}: {made.seconds:.1f} s, {size:.2f} MB",
            flush=True,
        )


def choices(folder: Path) -> None:
    for name, k in SIPU.items():
        for normalize in ("zscore", "none"):
            ks = f"2..{max(20, 3 * k // 2)}"
            options = ("-k", ks, "--normalize", normalize, "-o", "run.h5", "--json", "--quiet")
            found = json.loads(cost(*DKM, "fit", folder / f"{name}.data.gz", *options).output)
            print(f"{name}, {k} clusters, -k {ks}, {normalize}: chose {found['k']} of {found['candidates']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=("sweep", "report", "choices"))
    parser.add_argument("--sipu", type=os.path.abspath, help="a folder with s1.data.gz and its like")
    parser.add_argument("--features", type=int, help="run only the sweeps with this many")
    parser.add_argument("--folder", help="where to put the data")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder, contextlib.chdir(folder):
        cost(*DKM, "fit", IRIS, "-k", "2..3", "-o", "run.h5")  # compiles, if that is still to do
        for features, spread in SWEEPS if args.only in (None, "sweep") else ():
            if args.features in (None, features):
                sweep(features, spread)
        if args.only in (None, "report"):
            report(16, 200)
        if args.only in (None, "choices") and args.sipu:
            choices(Path(args.sipu))


if __name__ == "__main__":
    main()
