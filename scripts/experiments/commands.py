"""Running dkm, and putting what it found into words."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import Any

SEEDS = 5
Line = dict[str, Any]  # of dkm compare: the medians of one algorithm under one normalization


def dkm(*words: object, under: Sequence[str] = ()) -> str:
    command = [*under, sys.executable, "-m", "dkm", *map(str, words), "--quiet"]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"dkm {' '.join(map(str, words))}\n{ended.stderr}")
    return ended.stdout


def compare(*words: object, under: Sequence[str] = ()) -> list[Line]:
    lines = json.loads(dkm("compare", *words, "--seeds", SEEDS, "--json", under=under))["results"]
    for refused in filter(None, (line["refused"] for line in lines)):
        sys.exit(refused)
    return lines


def table(titles: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rule = ["---", *["---:"] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in (titles, rule, *lines))


def verdict(cases: dict[str, bool]) -> str:
    """Of a claim that was put to each of these cases."""
    failed = [name for name, held in cases.items() if not held]
    if len(failed) in (0, len(cases)):
        return "**Did not hold.**" if failed else "**Held.**"
    return f"**Held in {len(cases) - len(failed)} of {len(cases)} cases**, and not for {', '.join(failed)}."
