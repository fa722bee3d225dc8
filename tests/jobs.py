"""What the tests of whole jobs share."""

import os
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).parents[1]
IRIS = ROOT / "data" / "iris.csv"
# Uniform noise converges slowly, which leaves many iterations to interrupt.
NOISE_FIT = ("-k", 12, "--init", "random", "--share-rows", "--tol", 0, "--quiet")
OPEN_MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def write_rows(path, rows):
    with h5py.File(path, "w") as file:
        file["data"] = rows


def noise(rows=3000, features=3, seed=0):
    return np.random.default_rng(seed).random((rows, features))


def bits(path):
    """All of a result that must not depend on ranks, threads or interruptions."""
    with h5py.File(path) as file:
        arrays = [file[name][()].tobytes() for name in ("centers", "labels", "sizes", "history")]
        return (*arrays, float(file.attrs["inertia"]))


def fault(*faults):
    """The environment for faults/sitecustomize.py."""
    return {"FAULT": "|".join(faults), "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests/faults"]))}


def the_message(done):
    """Standard error, which must be one line with no result printed beside it."""
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def documented(page, start, word=""):
    """The one command in a page of the docs that starts so, and has the word."""
    text = (ROOT / "docs" / page).read_text().replace("\\\n", " ")
    (command,) = [line for line in text.splitlines() if line.startswith(start) and word in line]
    return command
