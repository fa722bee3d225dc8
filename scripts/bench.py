"""dkm beside its peers, on the same cores in one run. Prints Markdown tables."""

import argparse
import statistics
import subprocess
import sys
import sysconfig
import warnings
from functools import partial
from pathlib import Path

import bench_data
import bench_peers
import bench_quality
import numpy as np
from bench_peers import header, inertia, line, shape, timed

import dkm

ITERATIONS = 20
# Peers round differently, or refill empty clusters in their own way, and so drift apart a little.
AGREEMENT = 5e-3


def start_of(rows, k):
    """k distinct rows."""
    some = rows[np.random.default_rng(0).choice(len(rows), min(len(rows), 20 * k), replace=False)]
    first = np.sort(np.unique(some, axis=0, return_index=True)[1])[:k]
    return some[first].astype(np.float32 if rows.dtype == np.float32 else np.float64)


def same_start(title, workloads, peers):
    names = [*peers, *bench_peers.APPROXIMATE]
    header(
        f"{title}: seconds for {ITERATIONS} iterations from one start",
        "data",
        "dkm",
        *names,
        "lead",
        "in predict",
    )
    leads = []
    for workload in workloads:
        rows = workload.make()
        start = start_of(rows, workload.k)
        ours, (centres, predict) = timed(bench_peers.DKM(rows, start, ITERATIONS))
        our_labelling, reference = timed(partial(predict, rows), 0.5)[0], inertia(rows, centres)
        cells, rivals, labellings = [], [], []
        for name, trainer in peers.items():
            if name in bench_peers.SLOW and len(rows) * workload.k * rows.shape[1] > 2e8:
                cells.append("")
                continue
            seconds, (centres, predict) = timed(trainer(rows, start, ITERATIONS))
            difference = inertia(rows, centres) / reference - 1
            agrees = abs(difference) <= AGREEMENT
            cells.append(f"{seconds:.3g}" + ("" if agrees else f" (inertia {difference:+.1%})"))
            rivals.append((seconds, agrees))
            labellings += [timed(partial(predict, rows), 0.5)[0]] if predict else []
        for trainer in bench_peers.APPROXIMATE.values():
            seconds = timed(trainer(rows, start, ITERATIONS))[0] if rows.shape[1] >= 128 else None
            cells.append(f"{seconds:.3g} ({seconds / ours:.1f}x)" if seconds else "")
        if not any(agrees for _, agrees in rivals):
            sys.exit(f"No peer agrees with dkm on {shape(workload, rows)}: {cells}")
        leads.append(min(rivals)[0] / ours)
        line(
            shape(workload, rows),
            f"{ours:.3g}",
            *cells,
            f"{leads[-1]:.1f}x",
            f"{min(labellings) / our_labelling:.1f}x",
        )
    print(
        f"\nGeometric mean of the lead over the fastest exact peer: {statistics.geometric_mean(leads):.1f}x"
    )


def single_row():
    header("One row: microseconds for predict", "model", "dkm", "scikit-learn")
    for features, k in [(4, 3), (16, 64), (128, 256), (768, 1024)]:
        rows = bench_data.mixture(4 * k, features, k)
        trainers = bench_peers.DKM, bench_peers.EXACT["scikit-learn"]
        predictors = [trainer(rows, rows[:k], 1)()[1] for trainer in trainers]
        seconds = [timed(partial(predict, rows[:1]), most=300)[0] for predict in predictors]
        line(f"{features} features, k = {k}", *(f"{each * 1e6:.0f}" for each in seconds))


def peak():
    """A large matrix product is near the float32 peak."""
    square = np.ones((4096, 4096), np.float32)
    rate = 2 * 4096**3 / timed(lambda: square @ square)[0]
    title = f"2 x rows x features x k a pass, over NumPy's float32 product at {rate / 1e9:.0f} GFLOP/s"
    header(title, "data", "one pass over all centres (predict)", "the whole fit")
    for workload in bench_data.FIVE:
        rows = workload.make()
        fit, (_, predict) = timed(bench_peers.DKM(rows, start_of(rows, workload.k), ITERATIONS))
        ideal, one_pass = 2 * rows.size * workload.k / rate, timed(partial(predict, rows))[0]
        line(shape(workload, rows), f"{ideal / one_pass:.0%}", f"{ideal * (ITERATIONS + 1) / fit:.0%}")


def ranks():
    header("Ranks or threads: seconds for the same fit", "data", "1 rank x 2 threads", "2 ranks x 1 thread")
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    subprocess.run(
        [mpiexec, "-n", "2", sys.executable, Path(__file__).with_name("bench_ranks.py")], check=True
    )


def main():
    sections = {
        "five": lambda: same_start("The five workloads", bench_data.FIVE, peers),
        "shapes": lambda: same_start("Other shapes", bench_data.SHAPES, bench_peers.EXACT),
        "real": lambda: same_start("Real data", bench_data.REAL + public, bench_peers.EXACT),
        "row": single_row,
        "peak": peak,
        "ranks": ranks,
        "default": lambda: bench_quality.default_fit(public),
        "known": lambda: bench_quality.known_answers(args.data),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}, or all; by default five")
    parser.add_argument("--data", help="a folder with uci/ and sipu/")
    parser.add_argument("--slow-peers", action="store_true", help="add dask-ml and Heat, if installed")
    args = parser.parse_args()
    peers = bench_peers.EXACT | (bench_peers.SLOW if args.slow_peers else {})
    public = bench_data.uci(args.data) + bench_data.sipu(args.data) if args.data else []
    warnings.simplefilter("ignore")
    dkm.KMeans(2).fit(np.eye(2))  # compiles, on a first run
    for name in sections if args.sections == ["all"] else args.sections or ["five"]:
        sections[name]()


if __name__ == "__main__":
    main()
