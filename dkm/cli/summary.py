"""A result as one JSON object, and as the summary that a person reads."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dkm import metrics
from dkm.cli import sweep, text
from dkm.io.result import Result, Run

_MOST_CLUSTERS = 20
_MEASURES = {
    "rand": "Rand {:.4f}",
    "adjusted_rand": "adjusted Rand {:.4f}",
    "f_measure": "F-measure {:.4f}",
    "entropy": "entropy {:.4f} bits",
    "nmi": "NMI {:.4f}",
}


def show(result: Result, path: str, as_json: bool, whole: bool = False) -> None:
    print(json.dumps(figures(result, path)) if as_json else describe(result, path, whole), flush=True)
    text.warn(result.fit.notes)


def figures(result: Result, path: str) -> dict[str, Any]:
    fit, params, inputs, run = result.fit, result.fit.model.params, result.inputs, result.run
    found: dict[str, Any] = {
        "result": path,
        "rows": int(fit.sizes.sum()),
        "skipped": inputs.skipped if inputs else 0,
        "features": list(result.feature_names),
        "ignored": dict(zip(inputs.ignored, inputs.ignored_because, strict=True)) if inputs else {},
        "k": len(fit.sizes),
        "ranks": len(run.hosts) if run else None,
        "algorithm": params.algorithm,
        "as_published": params.as_published,
        "normalize": params.normalize,
        "metric": params.metric,
        "seed": params.seed,
        "inertia": float(fit.inertia),
        "iterations": int(fit.iterations),
        "converged": bool(fit.converged),
        "sizes": fit.sizes.tolist(),
        "centers": fit.model.centres.tolist(),
        "bytes_sent": int(run.bytes_sent.sum()) if run else None,
        "seconds": run.seconds if run else None,
        "per_rank": _per_rank(run) if run else [],
        "warnings": list(fit.notes),
    }
    if result.classes:
        found |= metrics.against_classes(result.classes.table)
    if result.medoids:
        found |= {"medoid_rows": result.medoids.rows.tolist(), "medoid_ids": list(result.medoids.ids)}
    if result.sweep:
        found |= sweep.figures(result.sweep)
    return found | _totals(result)


def describe(result: Result, path: str, whole: bool = False) -> str:
    """With `whole`, no cluster or feature is left out to fit the screen."""
    before = text.facts([*_what_was_read(result, whole), *_method(result)])
    after = text.facts([*_quality(result), *_work(result.run), ("Result", path)])
    if result.sweep:
        before += f"\n\n{sweep.describe(result.sweep)}"
    return f"{before}\n\n{_clusters(result, whole)}\n\n{after}"


def facts(result: Result) -> list[tuple[str, str]]:
    return [*_what_was_read(result, False), *_method(result), *_quality(result), *_work(result.run)]


def _totals(result: Result) -> dict[str, Any]:
    """A method's own single figures, such as the cost of medoids."""
    extras = {name: np.asarray(value) for name, value in result.fit.extras.items()}
    return {name: value.item() for name, value in extras.items() if value.ndim == 0}


def _per_rank(run: Run) -> list[dict[str, Any]]:
    columns = {
        name: value.tolist() for name, value in vars(run).items() if np.ndim(value) == 1 and name != "hosts"
    }
    return [
        {"host": host, "rows": int(run.sizes[rank].sum())} | {name: columns[name][rank] for name in columns}
        for rank, host in enumerate(run.hosts)
    ]


def _what_was_read(result: Result, whole: bool) -> Iterator[tuple[str, str]]:
    inputs, names = result.inputs, result.feature_names
    read = text.counted(int(result.fit.sizes.sum()), "row")
    if inputs:
        read += f" from {text.listed(inputs.paths, len(inputs.paths) if whole else 3)}"
        read += f"; {inputs.skipped:,} more skipped for missing values" if inputs.skipped else ""
        read += "; missing values filled with the mean" if inputs.missing == "mean" else ""
    yield "Read", read
    yield "Features", f"{len(names):,}: {text.listed(names, len(names) if whole else 8)}"
    if inputs and inputs.ignored:
        ignored = [
            f"{name} ({why})" for name, why in zip(inputs.ignored, inputs.ignored_because, strict=True)
        ]
        yield "Left out", text.listed(ignored, len(ignored) if whole else 8)


def _method(result: Result) -> Iterator[tuple[str, str]]:
    fit, params = result.fit, result.fit.model.params
    method = f"{params.algorithm}{' as published' if params.as_published else ''}, k = {len(fit.sizes):,}"
    method += "" if params.metric == "euclidean" else f", {params.metric} distance"
    method += ", no normalization" if params.normalize == "none" else f", {params.normalize} normalization"
    ending = "converged after" if fit.converged else "not converged after"
    if params.algorithm in ("lloyd", "liang-tian") and isinstance(params.init, str) and params.init == "auto":
        ending = ending if params.as_published else f"searched, then {ending}"
    cure = "" if fit.converged else " (raise --max-iter)"
    yield "Method", f"{method}; {ending} {text.counted(fit.iterations, 'iteration')}{cure}"


def _clusters(result: Result, whole: bool) -> str:
    fit, names = result.fit, result.feature_names
    k = len(fit.sizes)
    shown = k if whole else min(k, _MOST_CLUSTERS)
    columns = [column[: shown + 1] for column in about_clusters(result)]
    room, features = text.width() - sum(max(map(len, column)) + 2 for column in columns), 0
    for name, centres in zip(names, fit.model.centres.T, strict=False):
        column = [name, *coordinates(centres[:shown])]
        room -= max(map(len, column)) + 2
        if room < 0 and features and not whole:
            break
        columns.append(column)
        features += 1
    hidden = [(k - shown, "more cluster"), (fit.model.centres.shape[1] - features, "more feature")]
    more = " and ".join(text.counted(number, noun) for number, noun in hidden if number)
    return text.table(columns) + (f"\n({more}: see dkm show --all)" if more else "")


def about_clusters(result: Result) -> Iterator[list[str]]:
    sizes = result.fit.sizes
    yield ["cluster", *map(str, range(len(sizes)))]
    yield ["rows", *(f"{size:,}" for size in sizes)]
    yield ["share", *(f"{share:.1%}" for share in sizes / sizes.sum())]
    if (classes := result.classes) and classes.names:
        commonest = [
            f"{classes.names[counts.argmax()]} {counts.max() / counts.sum():4.0%}" if counts.any() else "-"
            for counts in classes.table.T
        ]
        yield ["main class", *commonest]
    if medoids := result.medoids:
        yield ["row (from 0)", *map(str, medoids.rows)]
        if medoids.ids:
            yield ["id", *medoids.ids]


def coordinates(values: np.ndarray) -> list[str]:
    """Four digits, or as many more as it takes to tell centres far from the origin apart."""
    largest, spread = np.abs(values).max(), np.ptp(values)
    if not 1e-4 <= largest < 1e15:
        return [f"{value:.4g}" for value in values]
    visible = min(largest, 10 * spread) if spread > 1e-12 * largest else largest
    decimals = max(0, 3 - math.floor(math.log10(visible)))
    return [f"{value:z.{decimals}f}" for value in values]


def _quality(result: Result) -> Iterator[tuple[str, str]]:
    units = "original" if result.fit.model.params.normalize == "none" else "normalized"
    yield "Inertia", f"{result.fit.inertia:.7g} in {units} units"
    for name, total in _totals(result).items():
        yield name.replace("_", " ").capitalize(), f"{total:.7g}" if isinstance(total, float) else str(total)
    if result.classes and (measures := metrics.against_classes(result.classes.table)):
        yield "Classes", ", ".join(form.format(measures[name]) for name, form in _MEASURES.items())


def _work(run: Run | None) -> Iterator[tuple[str, str]]:
    if run is None:
        return
    ranks, threads = len(run.hosts), text.counted(int(run.threads.sum()), "thread")
    if ranks == 1:
        yield "Time", f"{run.seconds:.2f} s on {threads}"
        return
    workers = f"{ranks:,} ranks ({text.counted(len(set(run.hosts)), 'host')}, {threads})"
    yield "Time", f"{run.seconds:.2f} s on {workers}; {text.size(run.bytes_sent.sum())} sent"
