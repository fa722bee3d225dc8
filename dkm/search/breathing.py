"""The default start: split until there are k clusters, then breathe (after Fritzke's breathing k-means).

A breath splits a few more clusters, lets the centres settle, merges as many, and is kept if the error fell.
Every step needs only totals, so no row leaves its rank. Large inputs are searched through a sample.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dkm.journal import SILENT, Journal
from dkm.kernels.moves import FAR_ALONG, FAR_OUT
from dkm.passes import chance
from dkm.passes.local import squares_between
from dkm.passes.points import Points
from dkm.search.moves import Clustering, cheapest_merges, merge, propose_splits, with_outposts
from dkm.search.polish import polish
from dkm.search.refine import Step, iterate
from dkm.search.sampling import telling_sample, uniform_sample

# Chosen on the sets of scripts/bench_quality.py: the least effort that matches the best of ten runs.
_SAMPLE_ROWS, _ROWS_PER_CLUSTER, _MOST_ROWS_PER_CLUSTER, _SAMPLE_SHARE = 16384, 128, 2000, 1 / 24
_AMPLE_ROWS, _AMPLE_ROWS_PER_CLUSTER = 24576, 1024
_CHEAP_PASS = 2_600_000  # about the cycles of a first pass
_STEPS_AFTER_SPLIT, _STEPS_AFTER_MERGE, _MOMENTUM = 4, 20, 0.7
_SETTLED, _PROGRESS = 2.5e-5, 3e-4  # shares of the inertia: for a step, and for a breath
_BREATHS_PER_PROPOSAL = 3
_PATIENCE_ON_A_SAMPLE = 8  # more failures, which cost little beside the passes over all rows
_HOPELESS = 16  # when the cheapest merge costs this many times the best split's gain
_HORIZON = 12  # steps within which a challenger must be set to catch up


class Mood(NamedTuple):
    breaths: int
    depth: int  # how many clusters the next breath splits
    failures: int  # shallow breaths in a row that gained little


def search(points: Points, k: int, seed: int, journal: Journal = SILENT) -> np.ndarray:
    stage = f"search {k} {seed}"
    sample, centres = sample_for(points, k, seed, journal)
    if state := journal.recall(stage):
        best, mood = appraise(sample, state["centres"], 1, 0), Mood(*state["mood"].tolist())
    else:
        best, mood = _first_breath(sample, grow(sample, centres, k, seed, journal))
    del centres, state
    patience = _patience(points.count, k) + _PATIENCE_ON_A_SAMPLE * (sample is not points)
    breaths = _breaths(sample, best, mood, seed, patience)
    for best, mood in breaths:
        journal.keep(stage, centres=best.labelled_by, mood=np.array(mood))
        journal.tick("searching", mood.breaths)
    return polish(points, best) if sample is points else best.centres


def working_bytes(k: int, features: int) -> int:
    """About what the search holds at most beside rows: totals, and copies of the centres."""
    return 150 * k * features


def sample_for(points: Points, k: int, seed: int, journal: Journal) -> tuple[Points, np.ndarray]:
    """The points to search for k clusters in, and centres to grow from: one, or a pilot sample's k."""
    part = min(int(points.count * _SAMPLE_SHARE), _MOST_ROWS_PER_CLUSTER * k)
    size = max(_SAMPLE_ROWS, min(_AMPLE_ROWS_PER_CLUSTER * k, _AMPLE_ROWS), _ROWS_PER_CLUSTER * k, part)
    if points.count <= size // 2:
        return points, points.mean
    pilot = uniform_sample(points, size // 4, chance.key(seed, "pilot"))
    if not pilot.weight_range[1]:
        return points, points.mean
    rough, share = grow(pilot, pilot.mean, k, seed, journal), pilot.count / points.count
    del pilot  # its memory, before that of the rounded rows
    if rough.masses.max() > 0.95 * rough.masses.sum():  # a few far rows decide, and any sample holds them
        size = max(size // 4, _ROWS_PER_CLUSTER * k)
    elif points.count * (points.local.features + k + 12) <= _CHEAP_PASS:
        size = points.count  # a sample would save little, and misjudge optima that lie close
    if points.count > 2 * size:
        size = min(size, max(points.count // 3, _AMPLE_ROWS))  # which leaves room for the centres' totals
        points = telling_sample(points, rough, share, size, chance.key(seed, "sample"))
    return points, rough.centres


def grow(points: Points, centres: np.ndarray, k: int, seed: int, journal: Journal) -> Clustering:
    """From these centres to k, splitting in each round the clusters that gain most."""
    clustering = appraise(points, centres, 1 if len(centres) == 1 else _STEPS_AFTER_SPLIT, 0)
    while (count := len(clustering.centres)) < k:
        journal.tick("splitting", count, k)
        splits = propose_splits(points, clustering, chance.key(seed, "grow", count))
        order = np.argsort(-splits.gains, kind="stable")
        worthwhile = np.count_nonzero(splits.gains >= splits.gains.max() / 4)
        chosen = order[: min(k - count, max(worthwhile, (count + 1) // 2))]
        centres, enough = splits.apply(clustering.centres, chosen), 1e-3 * clustering.inertia
        del splits, clustering  # their memory, before that of the totals
        clustering = appraise(points, centres, _STEPS_AFTER_SPLIT, enough)
    return clustering


def breathe(points: Points, best: Clustering, seed: int, journal: Journal) -> Clustering:
    best, mood = _first_breath(points, best)
    for latest, now in _breaths(points, best, mood, seed, _patience(points.count, len(best.centres))):
        best = latest
        journal.tick("searching", now.breaths)
    return best


def _patience(rows: int, k: int) -> int:
    """How many failures in a row end the search. Small inputs can try many optima cheaply."""
    return max(min(8, k + 1), min(rows * max(k, 3) // 100, 140_000 // rows, 40))


def _first_breath(points: Points, grown: Clustering) -> tuple[Clustering, Mood]:
    mood = Mood(0, max(2, len(grown.centres) // 4), 0)
    if grown.settled:
        return grown, mood
    return appraise(points, grown.centres, _STEPS_AFTER_MERGE, _SETTLED * grown.inertia), mood


def _breaths(
    points: Points, best: Clustering, mood: Mood, seed: int, patience: int
) -> Iterator[tuple[Clustering, Mood]]:
    (breaths, depth, failures), k, threads = mood, len(best.centres), points.local.threads
    proposed_for = None
    while k > 1 and best.inertia > 0 and failures < patience and breaths < 32 + patience:
        if proposed_for is not best or breaths % _BREATHS_PER_PROPOSAL == 0:
            turn = breaths // _BREATHS_PER_PROPOSAL
            tail, proposed_for = FAR_ALONG if turn % 3 else FAR_OUT, best
            splits = propose_splits(points, best, chance.key(seed, "splits", turn), tail)
            cheapest = cheapest_merges(best.centres, best.masses, threads)[1].min()
            if tail == FAR_OUT and splits.gains.max() * _HOPELESS < cheapest:
                return  # the clusters lie well apart
        # With each failure, chance has more say in what is split and merged.
        whims = 1 + (chance.uniform(chance.key(seed, "whims", breaths), 3 * k) ** 2 * failures) ** 2
        if (failures + 1) % min(k, 3) == 0:  # out before in, which lets a cluster split another way
            centres = merge(best.centres, best.masses, max(k - depth, 1), threads, whims[:k])
            centres = grow(points, centres, k, chance.key(seed, "regrow", breaths), SILENT).centres
        else:
            key, enough = chance.key(seed, "outposts", breaths), 4 * _SETTLED * best.inertia
            centres = with_outposts(points, best.centres, key) if failures % 3 == 1 else best.centres
            if len(centres) == k:
                centres = splits.apply(centres, np.argsort(-splits.gains * whims[:k], kind="stable")[:depth])
            centres, masses = _settle(points, centres, _STEPS_AFTER_SPLIT, enough)[:2]  # the rest is large
            centres = merge(centres, masses, k, threads, whims[k : k + len(centres)])
        trial = _challenge(points, centres, best) or best
        if trial.inertia < best.inertia * (1 - _PROGRESS):
            failures = 0
        elif depth > 4 and not failures:
            depth //= 2
        else:
            failures += 1
            depth = min(k, 1 + failures % (4 if failures < 8 else 7))
        best, breaths = min(best, trial, key=lambda clustering: clustering.inertia), breaths + 1
        del trial
        yield best, Mood(breaths, depth, failures)


def appraise(points: Points, centres: np.ndarray, steps: int, enough: float) -> Clustering:
    """Let the centres settle, and measure the clusters."""
    return _measure(points, _settle(points, centres, steps, enough))


def _challenge(points: Points, centres: np.ndarray, best: Clustering) -> Clustering | None:
    """Let the centres settle, unless they gain too slowly to catch up with the best."""
    # The error within the clusters falls by as much as that between them rises, and that needs no pass.
    middle = (best.centres * best.masses[:, None]).sum(axis=0, keepdims=True) / best.masses.sum()
    target, reached = (best.masses * squares_between(best.centres, middle)).sum(), -np.inf
    rounding, enough = target * 1e-13, _SETTLED * best.inertia
    for done, step in enumerate(iterate(points, centres, refill=False, momentum=_MOMENTUM), 1):
        before, reached = reached, (step.masses * squares_between(step.centres, middle)).sum()
        if done == _STEPS_AFTER_MERGE or (step.masses * step.shifts).sum() <= enough:
            break
        if reached + _HORIZON * abs(reached - before) < target - rounding:
            break
    return _measure(points, step) if reached > target - rounding else None


def _measure(points: Points, step: Step) -> Clustering:
    labels = step.assignment.labels
    errors = points.errors(step.centres, labels)[0]
    return Clustering(
        step.centres, step.masses, labels, errors, step.assignment.centres, not step.shifts.any()
    )


def _settle(points: Points, centres: np.ndarray, steps: int, enough: float) -> Step:
    """Iterate until the centres' move accounts for less error than `enough`."""
    for done, step in enumerate(iterate(points, centres, refill=False, momentum=_MOMENTUM), 1):
        if done == steps or (step.masses * step.shifts).sum() <= enough:
            break
    return step
