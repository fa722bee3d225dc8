"""The part of dkm fit that takes several k: reading them, and showing their table."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

from dkm.cli import options, text

if TYPE_CHECKING:
    from dkm.choice import Sweep
    from dkm.journal import Journal
    from dkm.model import Fit
    from dkm.params import Params
    from dkm.passes.points import Points

MOST_KS = 1000


def counts(words: str) -> int | list[int]:
    """One k, or from a list of numbers and ranges the rising ks of a sweep."""
    if ".." not in words and "," not in words:
        return options.count(words)
    ks: set[int] = set()
    for part in words.split(","):
        if part.startswith("0") and part[1:].isdecimal():
            raise argparse.ArgumentTypeError(
                f"a comma parts one k from the next, so write {words!r} without it"
            )
        first, dots, last = part.partition("..")
        span = range(options.count(first), options.count(last if dots else first) + 1)
        if not span:
            raise argparse.ArgumentTypeError(f"a range starts with its smaller end: {last}..{first}")
        ks.update(span[: MOST_KS + 1])
    if len(ks) > MOST_KS:
        raise argparse.ArgumentTypeError(
            f"at most {MOST_KS:,} values can be tried. List some, as in 100,200,400"
        )
    return sorted(ks)


def largest(ks: int | list[int]) -> int:
    return ks if isinstance(ks, int) else ks[-1]


def fit(points: Points, params: Params, ks: int | list[int], journal: Journal) -> tuple[Fit, Sweep | None]:
    if isinstance(ks, int):
        from dkm import fitting

        return fitting.fit(points, params, journal), None
    from dkm.choosing.sweep import sweep  # it has kernels of its own, which a plain fit need not compile

    return sweep(points, params, ks, journal)


def figures(sweep: Sweep) -> dict[str, Any]:
    from dkm.choice import MEASURES

    lines = [
        {"k": k} | {name: finite(getattr(sweep, name)[place]) for name in ("inertia", *MEASURES)}
        for place, k in enumerate(sweep.k.tolist())
    ]
    return next(line for line in lines if line["k"] == sweep.chosen) | {
        "sweep": lines,
        "recommended_k": sweep.chosen,
        "reason": sweep.reason,
        "measures_agree": len(sweep.candidates) == 1,
        "candidates": sweep.candidates,
        "preferred_by": sweep.votes,
        "cautions": sweep.cautions,
        "silhouette_method": sweep.silhouette_method,
        "silhouette_rows": sweep.silhouette_rows,
    }


def describe(sweep: Sweep) -> str:
    from dkm.choice import MEASURES, silhouette_basis

    ks, votes, chosen = sweep.k.tolist(), sweep.votes, sweep.chosen
    columns = [["k", *(f"> {k}" if k == chosen else str(k) for k in ks)]]
    columns.append(["inertia", *(score("inertia", inertia) for inertia in sweep.inertia)])
    for name, title in MEASURES.items():
        cells = zip(ks, getattr(sweep, name), strict=True)
        columns.append(
            [f"{title} ", *(score(name, x) + ("*" if votes.get(name) == k else " ") for k, x in cells)]
        )
    basis = silhouette_basis(sweep.silhouette_method, sweep.silhouette_rows)
    verdict = [f"Recommended k = {chosen}: {sweep.reason}.", sweep.agreement, *sweep.cautions]
    legend = f"(* marks each measure's choice. The silhouette is {basis}.)"
    return "\n".join([text.table(columns), legend, "", *filter(None, verdict)])


def score(name: str, value: float) -> str:
    if name == "inertia":
        return f"{value:#.7g}".removesuffix(".")
    decimals = {"calinski_harabasz": 1, "separation": 1}.get(name, 4)
    return "-" if math.isnan(value) else f"{value:.{decimals}f}" if value < 1e12 else f"{value:.4g}"


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
