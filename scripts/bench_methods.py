"""pam, clara, h-kmeans and fuzzy, beside the `kmedoids` package, scikit-fuzzy and dkm's own k-means.

python scripts/bench_methods.py [pam] [clara] [h-kmeans] [fuzzy] [--data FOLDER] [--rows N ...]

FOLDER holds uci/ and sipu/; without it, the figures on those sets are left out.
"""

import argparse
import time
import warnings
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as PeerKMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances

import dkm
from dkm import fitting
from dkm.comm import Comm
from dkm.journal import Journal
from dkm.kernels.team import cores
from dkm.params import Params
from dkm.passes.points import Points
from dkm.shard import ArrayShard

SEEDS = range(5)
UCI_FILES = {"Pen digits": ("pendigits.tra", "pendigits.tes"), "Satellite": ("sat.trn", "sat.tst")}


def mixture(rows, features, count, dtype=np.float64):
    """Overlapping Gaussian clusters of deviation 1, and their centres."""
    rng = np.random.default_rng(0)
    centres = (2 * rng.normal(size=(count, features))).astype(dtype)
    values = rng.standard_normal((rows, features), dtype)
    values += centres[rng.integers(count, size=rows)]
    return values, centres


def uci(folder, name):
    lines = [line for file in UCI_FILES[name] for line in (folder / "uci" / file).read_text().splitlines()]
    return np.loadtxt([line.replace(",", " ") for line in lines])[:, :-1].copy()


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def fastest(function, *args, repeats=3):
    return min(timed(function, *args)[0] for _ in range(repeats))


def medoid_cost(rows, medoids):
    return cdist(rows, rows[medoids]).min(axis=1).sum()


def bench_pam(args):
    import kmedoids

    def peer(rows, k, seed):
        return kmedoids.fasterpam(pairwise_distances(rows), k, random_state=seed, n_cpu=cores()).medoids

    def ours(rows, k, seed):
        return dkm.KMedoids(k, random_state=seed).fit(rows).medoid_indices_

    print("pam against FasterPAM, from rows to medoids; medians of five seeds")
    sets = {
        f"mixture {count:,} x {args.features}": mixture(count, args.features, 30)[0] for count in args.rows
    }
    if args.data:
        sets["Pen digits, 5,000 rows"] = uci(args.data, "Pen digits")[:5000]
        sets["S3"] = np.loadtxt(args.data / "sipu/s3.data.gz")
    ours(mixture(200, 2, 2)[0], 2, 0)
    for name, rows in sets.items():
        for k in (10, 100):
            runs = [[timed(method, rows, k, seed) for seed in SEEDS] for method in (ours, peer)]
            seconds = [median(run[0] for run in each) for each in runs]
            costs = [median(medoid_cost(rows, run[1]) for run in each) for each in runs]
            print(
                f"  {name}, k = {k}: {seconds[0]:.3f} s against {seconds[1]:.3f} s, "
                f"{seconds[1] / seconds[0]:.1f}x; cost {costs[0] / costs[1] - 1:+.2%}"
            )


def bench_clara(args):
    print("clara")
    for name, own_k in [("Pen digits", 10), ("Satellite", 6)] if args.data else []:
        rows = uci(args.data, name)
        for k in (own_k, 20):
            least = dkm.KMedoids(k).fit(rows).cost_
            worst = max(dkm.KMedoids(k, algorithm="clara", random_state=s).fit(rows).cost_ for s in SEEDS)
            print(f"  {name}, k = {k}: cost {worst / least - 1:+.2%} from pam's, at the worst of five seeds")
    rows = mixture(10_000_000, 16, 20, np.float32)[0]
    clara, lloyd = fastest(dkm.KMedoids(20, algorithm="clara").fit, rows), fastest(dkm.KMeans(20).fit, rows)
    print(f"  10M x 16, k = 20: {clara:.2f} s, {clara / lloyd:.1f}x a default k-means fit's {lloyd:.2f} s")


def finds_all(model, truth):
    """Each true centre is the nearest to one found centre."""
    return len(set(cdist(model.cluster_centers_, truth).argmin(axis=1))) == len(truth)


class Ticks(Journal):
    def __init__(self):
        self.times = {0: time.perf_counter()}

    def tick(self, stage, done, limit=None):
        self.times.setdefault(done, time.perf_counter())


def iteration_seconds(rows, start, algorithm):
    """Of each of the first ten iterations, but for a fit's last."""
    points, ticks = Points.of(ArrayShard(rows), Comm(), "none", "euclidean", cores()), Ticks()
    fitting.fit(points, Params(len(start), algorithm, init=start, max_iter=11, tol=0), ticks)
    return np.diff(list(ticks.times.values()))


def iterations_side_by_side(rows, start):
    """Two lines of medians of five runs, for the same iterations: early ones move more rows and cost more."""
    runs = [[iteration_seconds(rows, start, name) for name in ("h-kmeans", "lloyd")] for _ in range(5)]
    common = min(map(len, runs[0]))
    return np.median([[seconds[:common] for seconds in run] for run in runs], axis=0)


def bench_h_kmeans(args):
    print("h-kmeans, with 2% of outliers scattered over twenty times the data's extent")
    sets = {"mixture 20,000 x 64": mixture(20_000, 64, 20)}
    if args.data:
        rows, classes = (np.loadtxt(args.data / f"sipu/s1.{part}.gz") for part in ("data", "labels0"))
        sets["S1"] = rows, np.array([rows[classes == each].mean(axis=0) for each in np.unique(classes)])
    spoilt = []
    for name, (clean, truth) in sets.items():
        found, marked = {"h-kmeans": 0, "lloyd": 0}, []
        for seed in range(20):
            offsets = np.random.default_rng(seed).uniform(-10, 10, (len(clean) // 50, clean.shape[1]))
            rows = np.r_[clean, clean.mean(axis=0) + offsets * np.ptp(clean, axis=0)]
            for algorithm in reversed(found):
                model = dkm.KMeans(len(truth), algorithm=algorithm, random_state=seed).fit(rows)
                found[algorithm] += finds_all(model, truth)
            marked.append(model.outliers_[len(clean) :].mean())
        spoilt.append((np.random.default_rng(0).permutation(rows), len(truth)))
        print(
            f"  {name}: every true centre on {found['h-kmeans']} seeds of 20 (lloyd: {found['lloyd']}); "
            f"{np.mean(marked):.1%} of the outliers marked"
        )
    shapes = [
        (2_000_000, 2, 15),
        (3_000_000, 5, 3),
        (2_000_000, 16, 64),
        (500_000, 64, 20),
        (200_000, 300, 8),
    ]
    for rows, k in chain(spoilt, ((mixture(*shape, np.float32)[0], shape[2]) for shape in shapes)):
        count, features = rows.shape
        ours, lloyd = iterations_side_by_side(rows, rows[:k])
        mean = ours[1:].mean()  # the first also rounds the rows
        short, long = (fastest(PeerKMeans(k, init=rows[:k], max_iter=n, tol=0).fit, rows) for n in (1, 6))
        print(
            f"  iterations 2 to {len(ours)} on {count:,} x {features}, k = {k}: {1000 * mean:.3g} ms each, "
            f"{mean / lloyd[1:].mean():.1f}x dkm's lloyd, {5 * mean / (long - short):.2f}x scikit-learn's; "
            f"from the first, over lloyd's: {' '.join(f'{ratio:.1f}' for ratio in ours / lloyd)}"
        )


def bench_fuzzy(args):
    from skfuzzy import cmeans

    print("fuzzy")
    rows, steps = mixture(1_000_000, 16, 32)[0], 10
    start = rows[:32] + 0.01
    for m in (2, 1.5):
        shares = cdist(start, rows) ** (-2 / (m - 1))
        shares /= shares.sum(axis=0)
        theirs, (centres, *_) = timed(cmeans, rows.T, 32, m, 0, steps, init=shares)
        model = dkm.FuzzyCMeans(32, fuzziness=m, init=start, max_iter=steps, tol=0)
        ours, gap = fastest(model.fit, rows), np.abs(model.cluster_centers_ - centres).max()
        print(
            f"  1M x 16, k = 32, m = {m}, {steps} iterations: {ours:.2f} s against scikit-fuzzy's "
            f"{theirs:.1f} s, {theirs / ours:.0f}x; centres differ by {gap:.0e}"
        )
    found = 0
    for seed in range(20):
        rows, _, truth = make_blobs(5000, 8, centers=25, random_state=seed, return_centers=True)
        found += finds_all(dkm.FuzzyCMeans(25, normalize="zscore").fit(rows), truth)
    print(f"  25 blobs in 8 dimensions: a centre in each on {found} sets of 20")


def main():
    benches = {"pam": bench_pam, "clara": bench_clara, "h-kmeans": bench_h_kmeans, "fuzzy": bench_fuzzy}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("methods", nargs="*", default=list(benches))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, nargs="*", default=[5000, 20_000], help="of pam's mixtures")
    parser.add_argument("--features", type=int, default=16, help="of pam's mixtures")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(collapsed|have rows)")  # from a random start, as in scikit-fuzzy
    for method in args.methods:
        benches[method](args)


if __name__ == "__main__":
    main()
