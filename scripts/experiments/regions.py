"""Experiment 4 (Liang & Tian 2010): Iris over three sites that each see one region."""

import json
import shutil
from pathlib import Path

from experiments.commands import compare, dkm, table, verdict
from experiments.uci import IRIS

FORMS = {"published": ("--as-published",), "default": ()}
NEAR = 1.01


def run(data: Path, images: Path) -> dict[str, str]:
    dkm("shard", data / IRIS, "--class-column", 5, "--sites", 3, "--split", "class", "-o", "sites")
    options = ("-k", 3, "--class-column", "class", "--normalize", "none")
    sites = ("sites/site{rank}.h5", "-n", 3, "--algorithm", "liang-tian", *options)
    found = {"centralized": compare("sites", *options, "--algorithm", "lloyd")[0]}
    for form, words in FORMS.items():
        found[form] = compare(*sites, *words)[0]
        median = next(run for run in found[form]["runs"] if run["inertia"] == found[form]["inertia"])
        fitted = json.loads(dkm("fit", *sites, *words, "--seed", median["seed"], "-o", "run.h5", "--json"))
        assert fitted["inertia"] == median["inertia"], "the picture must show the run in the table"
        dkm("report", "run.h5", "sites", "--plots", "plots")
        shutil.copy("plots/sites.png", images / f"regions-{form}.png")
    ratios = {form: line["inertia"] / found["centralized"]["inertia"] for form, line in found.items()}
    lines = [
        [form, f"{line['inertia']:.2f}", f"{ratios[form]:.3f}", f"{line['rand']:.3f}"]
        for form, line in found.items()
    ]
    return {
        "table": table(["form", "inertia", "over centralized", "Rand"], lines),
        **{form: verdict({form: ratios[form] <= NEAR}) for form in FORMS},
    }
