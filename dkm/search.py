"""The default start: split until there are k clusters, then breathe (after Fritzke's breathing k-means).

A breath splits a few more clusters, lets the centres settle, merges as many, and is kept if the error fell.
Every step needs only totals, so no row leaves its rank. Large inputs are searched through a sample.
"""

import numpy as np

from dkm import chance
from dkm.journal import SILENT, Journal
from dkm.moves import Clustering, merge, propose_splits
from dkm.points import Points
from dkm.refine import iterate
from dkm.sampling import telling_sample, uniform_sample

T = dict(
    base=8192,
    per=100,
    frac=32,
    grow_it=4,
    in_it=6,
    out_it=30,
    eps=1e-4,
    patience=6,
    breaths=40,
    first=4,
    whim=1.0,
    gain=3e-4,
)
STATS = {}


def search(points: Points, k: int, seed: int, journal: Journal = SILENT) -> np.ndarray:
    stage = f"search {k} {seed}"
    state = journal.recall(stage)
    if state and state["depth"] == 0:
        return state["centres"]
    sample, centres = sample_for(points, k, seed, journal)
    return breathe(sample, grow(sample, centres, k, seed, journal), seed, journal).centres


def sample_for(points: Points, k: int, seed: int, journal: Journal) -> tuple[Points, np.ndarray]:
    """The points to search for k clusters in, and centres to grow from: one, or k if finding the sample gave them."""
    size = max(T["base"], T["per"] * k, min(points.count // T["frac"], 1000 * k))
    if points.count <= 2 * size:
        return points, points.mean
    pilot = uniform_sample(points, size // 2, chance.key(seed, "pilot"))
    if not pilot.weight_range[1]:
        return points, points.mean
    rough = grow(pilot, pilot.mean, k, seed, journal)
    return telling_sample(points, rough, pilot.count / points.count, size, chance.key(seed, "sample")), rough.centres


def settle(points: Points, centres: np.ndarray, steps: int, enough: float) -> tuple:
    """Iterate until a step is sure to have gained less than `enough`."""
    for done, step in enumerate(iterate(points, points.as_centres(centres), refill=False), 1):
        if done == steps or (step.masses * step.shifts).sum() <= enough:
            break
    STATS["it"] = STATS.get("it", 0) + done
    return step


def appraise(points: Points, centres: np.ndarray, steps: int, enough: float) -> Clustering:
    step = settle(points, centres, steps, enough)
    return Clustering(
        step.centres,
        step.masses,
        step.assignment.labels,
        points.errors(step.centres, step.assignment.labels)[0],
    )


def grow(points: Points, centres: np.ndarray, k: int, seed: int, journal: Journal) -> Clustering:
    """From these centres to k, splitting in each round the clusters that gain most."""
    clustering = appraise(points, centres, T["grow_it"], 0)
    while (count := len(clustering.centres)) < k:
        journal.tick("splitting", count, k)
        splits = propose_splits(points, clustering, chance.key(seed, "grow", count))
        order = np.argsort(-splits.gains, kind="stable")
        worthwhile = np.count_nonzero(splits.gains >= splits.gains.max() / 4)
        chosen = order[: min(k - count, max(worthwhile, (count + 1) // 2))]
        clustering = appraise(
            points, splits.apply(clustering.centres, chosen), T["grow_it"], 1e-3 * clustering.inertia
        )
    return clustering


def breathe(points: Points, best: Clustering, seed: int, journal: Journal) -> Clustering:
    k = len(best.centres)
    if k == 1:
        return best
    best = appraise(points, best.centres, T["out_it"], T["eps"] * best.inertia / 4)
    depth, failures, splits = max(2, k // T["first"]), 0, None
    for breath in range(T["breaths"]):
        if best.inertia == 0 or failures == T["patience"]:
            break
        journal.tick("searching", breath)
        splits = propose_splits(points, best, chance.key(seed, "splits", breath))
        whims = 1 + chance.uniform(chance.key(seed, "whims", breath), 3 * k) ** 2 * (T["whim"] * failures)
        chosen = np.argsort(-splits.gains * whims[:k], kind="stable")[:depth]
        enough = T["eps"] * best.inertia
        full = settle(points, splits.apply(best.centres, chosen), T["in_it"], enough)
        centres = merge(full.centres, full.masses, k, points.local.threads, whims[k : k + len(full.centres)])
        trial = appraise(points, centres, T["out_it"], enough / 4)
        STATS["br"] = STATS.get("br", 0) + 1
        if trial.inertia < best.inertia * (1 - T["gain"]):
            failures = 0
        elif depth > 4:
            depth //= 2
        else:
            failures += 1
            depth = min(k, 1 + failures % 4)
        best = min(best, trial, key=lambda clustering: clustering.inertia)
    return best
