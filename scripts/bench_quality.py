"""The default fit: its inertia and time beside scikit-learn's, and whether it finds known answers."""

import csv
from pathlib import Path

import bench_data as data
import numpy as np
import sklearn.cluster
from bench_data import Workload
from bench_peers import header, inertia, line, shape, timed

import dkm

SEEDS = range(5)
SETS = [
    Workload("mixture", 10, lambda: data.mixture(20_000, 10, 10)),
    Workload("mixture", 100, lambda: data.mixture(50_000, 64, 100)),
    Workload("mixture", 8, lambda: data.mixture(500_000, 3, 8)),
    Workload("mixture", 32, lambda: data.mixture(500_000, 16, 32, apart=1.5)),
    Workload("blobs", 5, lambda: data.blobs(20_000, 8, 5)),
    Workload("blobs", 20, lambda: data.blobs(500_000, 32, 20)),
    Workload("uniform noise", 20, lambda: data.uniform(100_000, 5)),
    Workload("uniform noise", 50, lambda: data.uniform(20_000, 50)),
    Workload("Student t, 2 degrees", 20, lambda: data.student(50_000, 5, 2)),
    Workload("Student t, 1 degree", 10, lambda: data.student(500_000, 3, 1)),
    Workload("log-normal", 50, lambda: data.lognormal(100_000, 8, 2)),
    Workload("log-normal", 8, lambda: data.lognormal(20_000, 20, 1)),
    Workload("Student t, 1 degree", 34, lambda: data.student(100_000, 12, 1)),
    Workload("words", 25, lambda: data.words(20_000, 60)),
    Workload("pixels", 16, data.pixels),
    Workload("8x8 patches", 64, lambda: data.patches(30_000)),
    Workload("sentence embeddings", 20, data.embeddings),
]


def median_run(kind, rows, k, **options):
    runs = [
        timed(lambda seed=seed: kind(k, random_state=seed, **options).fit(rows), most=1) for seed in SEEDS
    ]
    return np.median([(seconds, inertia(rows, model.cluster_centers_)) for seconds, model in runs], axis=0)


def default_fit(public):
    title = "The default fit beside scikit-learn's n_init=10, medians of five seeds"
    header(title, "data", "inertia", "dkm, seconds", "lead", "lead over a single run")
    for workload in SETS + public:
        rows = workload.make()
        ours = median_run(dkm.KMeans, rows, workload.k)
        ten = median_run(sklearn.cluster.KMeans, rows, workload.k, n_init=10)
        one = median_run(sklearn.cluster.KMeans, rows, workload.k)
        leads = (f"{theirs[0] / ours[0]:.1f}x" for theirs in (ten, one))
        line(shape(workload, rows), f"{ours[1] / ten[1] - 1:+.2%}", f"{ours[0]:.3g}", *leads)


def finds_all(centres, truth):
    """Fränti's centroid index is 0: nearest neighbours pair the two sets of centres one to one."""
    squares = ((centres[:, None] - truth) ** 2).sum(axis=2)
    return len(set(squares.argmin(axis=0))) == len(set(squares.argmin(axis=1))) == len(truth)


def known_answers(folder):
    header("Known answers, 20 seeds", "data", "result")
    rows = data.mixture(5_000_000, 8, 20, apart=4)
    rows[::250_000] += 1000
    found = sum(
        (np.bincount(dkm.KMeans(21, random_state=seed).fit(rows).labels_) == 20).any() for seed in range(20)
    )
    line("a far cluster of 20 rows among 5 million", f"found {found} times")
    for workload in data.sipu(folder) if folder else ():
        rows, classes = workload.make(), np.loadtxt(Path(folder, "sipu", f"{workload.name}.labels0.gz"))
        truth = np.array([rows[classes == each].mean(axis=0) for each in np.unique(classes)])
        models = [dkm.KMeans(workload.k, random_state=seed).fit(rows) for seed in range(20)]
        found, worst = (
            sum(finds_all(m.cluster_centers_, truth) for m in models),
            max(m.inertia_ for m in models),
        )
        line(workload.name, f"every true cluster {found} times; inertia at most {worst:.5g}")
    for workload in data.uci(folder) if folder else ():
        rows, references = (
            workload.make(),
            csv.DictReader(Path(folder, "uci", "reference.csv").read_text().split()),
        )
        excess = [
            dkm.KMeans(workload.k, normalize=each["scaling"], random_state=seed).fit(rows).inertia_
            / float(each["inertia"])
            for each in references
            if each["dataset"] == workload.name
            for seed in range(20)
        ]
        within = sum(each <= 1.005 for each in excess)
        line(
            workload.name,
            f"within 0.5% of the reference in {within} of {len(excess)}; at worst {max(excess) - 1:+.2%}",
        )
