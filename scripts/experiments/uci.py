"""Experiments 1 and 2 (Visalakshi & Thangavel 2009): six UCI sets, each divided among three sites."""

import sys
from pathlib import Path
from typing import NamedTuple

from experiments.commands import Line, compare, dkm, table, verdict


class DataSet(NamedTuple):
    files: tuple[str, ...]
    k: int
    class_column: int
    options: tuple[str, ...] = ()


SETS = {
    "Australian": DataSet(("australian.dat",), 2, 15),
    "Breast cancer": DataSet(("breast-cancer-wisconsin.data",), 2, 11, ("--id-column", "1")),
    "Mammographic": DataSet(("mammographic_masses.data",), 2, 6),
    "Pen digits": DataSet(("pendigits.tra", "pendigits.tes"), 10, 17),
    "Satellite": DataSet(("sat.trn", "sat.tst"), 6, 37),
    "Segmentation": DataSet(("segmentation.data", "segmentation.test"), 7, 1),
}
IRIS = "iris.data"
NORMALIZATIONS = {"minmax": "min-max", "zscore": "z-score", "decimal": "decimal"}
MEASURES = {"rand": "Rand", "f_measure": "F-measure", "entropy": "entropy"}
TIE, NEAR = 0.005, 0.02  # in the Rand index


def folder(given: Path, experiments: set[int]) -> Path:
    found = given / "uci" if (given / "uci").is_dir() else given
    needed = [IRIS] if 4 in experiments else []
    needed += [name for data in SETS.values() for name in data.files if experiments & {1, 2}]
    if missing := [name for name in needed if not (found / name).is_file()]:
        sys.exit(f"{found} lacks {', '.join(missing)}. The UCI Machine Learning Repository has them")
    return found


def run(data: Path) -> dict[str, str]:
    found = {name: _measure(name, data) for name in SETS}
    rand = {name: {form: line["rand"] for form, line in lines.items()} for name, lines in found.items()}
    forms = {"none": "DKM", "minmax": "NDKM", "central": "NCKM", "default": "NDKM, default"}
    best = {name: max(of[form] for form in NORMALIZATIONS) for name, of in rand.items()}
    wins = {
        title: [name for name, of in rand.items() if of[form] >= best[name] - TIE]
        for form, title in NORMALIZATIONS.items()
    }
    return {
        "methods": _table(found, forms),
        "helps": verdict({name: of["minmax"] > of["none"] + TIE for name, of in rand.items()}),
        "near": verdict({name: of["minmax"] >= of["central"] - NEAR for name, of in rand.items()}),
        "normalizations": _table(found, NORMALIZATIONS),
        "matters": verdict(
            {name: min(of[form] for form in NORMALIZATIONS) < best[name] - NEAR for name, of in rand.items()}
        ),
        "no_best": verdict({"all": all(len(names) < len(SETS) for names in wins.values())}),
        "wins": ", ".join(f"{title} on {len(names)}" for title, names in wins.items()),
        "tie": str(TIE),
        "nearness": str(NEAR),
    }


def _measure(name: str, data: Path) -> dict[str, Line]:
    files, k, class_column, options = SETS[name]
    whole = (*(data / file for file in files), "--class-column", class_column, *options)
    dkm("shard", *whole, "--sites", 3, "--split", "shuffle", "-o", name)
    sites = (f"{name}/site{{rank}}.h5", "-n", 3, "-k", k, "--class-column", "class", "--algorithm", "genlin")
    published = compare(*sites, "--as-published", "--normalize", ",".join(["none", *NORMALIZATIONS]))
    return {line["normalize"]: line for line in published} | {
        "default": compare(*sites, "--normalize", "minmax")[0],
        "central": compare(*whole, "-k", k, "--algorithm", "lloyd", "--normalize", "minmax")[0],
    }


def _table(found: dict[str, dict[str, Line]], forms: dict[str, str]) -> str:
    lines = []
    for name, of in found.items():
        for measure, title in MEASURES.items():
            values = [round(of[form][measure], 3) for form in forms]
            best = (min if measure == "entropy" else max)(values)
            cells = [f"**{value:.3f}**" if value == best else f"{value:.3f}" for value in values]
            lines.append([name if measure == "rand" else "", title, *cells])
    return table(["set", "measure", *forms.values()], lines)
