"""The cells of dkm compare as a table for a person, as CSV and as JSON.

Each normalization makes a space of its own. So only measures against classes rank cells across them.
"""

import csv
import io
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dkm.choice import MEASURES, silhouette_basis
from dkm.choosing.comparison import Cell
from dkm.cli import sweep, text
from dkm.errors import InputError
from dkm.io import atomic
from dkm.io.output import Output, check_replaceable
from dkm.io.table import Table

FORMAT = "dkm comparison"
_OPENINGS = (b"normalize,algorithm,seeds,inertia,", b'{"format": "dkm comparison"')
_AGAINST_CLASSES = {
    "adjusted_rand": "adj. Rand",
    "rand": "Rand",
    "f_measure": "F-measure",
    "entropy": "entropy",
    "nmi": "NMI",
}


def check(output: Output) -> None:
    if output.path.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"-o {output.pattern} must end in .csv or .json")
    output.check(_is_comparison, FORMAT)


def _is_comparison(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(64).startswith(_OPENINGS)


@dataclass(frozen=True)
class Ranking:
    cells: list[Cell]
    table: Table
    k: int
    ranks: int
    silhouette_method: str
    silhouette_rows: int

    @property
    def _done(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.runs]

    @property
    def _measure(self) -> str:
        return "adjusted_rand" if "adjusted_rand" in self._done[0].runs[0] else "silhouette"

    def is_best(self, cell: Cell) -> bool:
        """Against classes, of all cells; by silhouette, of those with the same normalization."""
        name = self._measure
        rivals = [other for other in self._done if name != "silhouette" or other.normalize == cell.normalize]
        score = cell.medians.get(name, math.nan)
        return not math.isnan(score) and not any(other.medians[name] > score + 1e-9 for other in rivals)

    def warnings(self) -> list[str]:
        """Each once, with the cells that it concerns."""
        concerned: dict[str, list[Cell]] = {}
        for cell in self.cells:
            for note in (f"not run: {cell.refused}",) if cell.refused else cell.notes:
                concerned.setdefault(note, []).append(cell)
        return [f"{_named(cells)}: {note}" for note, cells in concerned.items()]

    def write(self, path: Path) -> None:
        with atomic.replacing(path) as draft:
            draft.write_text(
                self.as_csv() if path.suffix.lower() == ".csv" else self.as_json() + "\n", "utf-8"
            )
            check_replaceable(path, _is_comparison, FORMAT)

    def as_json(self) -> str:
        return json.dumps(
            {
                "format": FORMAT,
                "rows": self.table.input_rows - self.table.skipped,
                "skipped": self.table.skipped,
                "features": self.table.features,
                "k": self.k,
                "ranks": self.ranks,
                "ranked_by": self._measure,
                "results": [
                    self._line(cell) | {"runs": list(map(_finite, cell.runs))} for cell in self.cells
                ],
                "warnings": self.warnings(),
            }
        )

    def as_csv(self) -> str:
        lines, written = list(map(self._line, self.cells)), io.StringIO()
        writer = csv.DictWriter(written, max(lines, key=len), lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)
        return written.getvalue()

    def describe(self) -> str:
        classified, seeds = self._measure != "silhouette", len(self._done[0].runs)
        rows = text.counted(self.table.input_rows - self.table.skipped, "row")
        runs = f"medians of {seeds} seeds; ± is half their range" if seeds > 1 else "one seed"
        facts = [
            ("Read", f"{rows} from {text.listed([entry.path for entry in self.table.inputs], 3)}"),
            ("Features", f"{len(self.table.features):,}: {text.listed(self.table.features)}"),
            ("Runs", f"k = {self.k:,} on {text.counted(self.ranks, 'rank')}; {runs}"),
        ]
        titles = _AGAINST_CLASSES if classified else MEASURES
        lines = [["normalize", "algorithm", *titles.values(), "inertia", "seconds", "sent"]]
        lines += [self._cells(cell, titles) for cell in self.cells]
        if classified:
            best = [cell for cell in self.cells if self.is_best(cell)]
            verdict = f"* Nearest to the classes, by adjusted Rand: {_named(best)}."
            caveat = "Inertias compare only within one normalization."
        else:
            basis = silhouette_basis(self.silhouette_method, self.silhouette_rows)
            verdict = f"* The best silhouette within each normalization. It is {basis}."
            caveat = (
                "These figures compare only within one normalization: a column that swamps the others can\n"
                "make clusters look tight. To rank normalizations, give --class-column."
            )
        return f"{text.facts(facts)}\n\n{text.table(list(zip(*lines, strict=True)))}\n\n{verdict}\n{caveat}"

    def _line(self, cell: Cell) -> dict[str, Any]:
        return {
            "normalize": cell.normalize,
            "algorithm": cell.algorithm,
            "seeds": len(cell.runs),
            **_finite(cell.medians),
            "silhouette_method": self.silhouette_method,
            "silhouette_rows": self.silhouette_rows,
            "best": self.is_best(cell),
            "refused": cell.refused or None,
        }

    def _cells(self, cell: Cell, titles: dict[str, str]) -> list[str]:
        if not cell.runs:
            return [cell.normalize, cell.algorithm, "not run", *[""] * (len(titles) + 2)]
        medians, leading = cell.medians, cell.values(self._measure)
        first, *others = (sweep.score(name, medians[name]) for name in titles)
        if len(leading) > 1 and first != "-":
            first += f" ±{(leading.max() - leading.min()) / 2:.3f}"
        costs = (
            sweep.score("inertia", medians["inertia"]),
            f"{medians['seconds']:.3f}",
            text.size(medians["bytes_sent"]),
        )
        return [cell.normalize, cell.algorithm, ("* " if self.is_best(cell) else "") + first, *others, *costs]


def _named(cells: list[Cell]) -> str:
    algorithms: dict[str, list[str]] = {}
    for cell in cells:
        algorithms.setdefault(cell.normalize, []).append(cell.algorithm)
    groups: dict[str, list[str]] = {}
    for normalize, names in algorithms.items():
        groups.setdefault(", ".join(names), []).append(normalize)
    return "; ".join(f"{names} under {', '.join(normalizations)}" for names, normalizations in groups.items())


def _finite(figures: dict[str, float]) -> dict[str, float | None]:
    return {name: sweep.finite(value) for name, value in figures.items()}
