"""One answer, however the rows are divided. DKM_TEST_ALL=1 tries every division under every normalization."""

import os

import h5py
import numpy as np
import pytest

from dkm.params import NORMALIZATIONS

DIVISIONS = {
    "2 ranks, uneven files": ("part*.h5", "-n", 2, "--threads", 2),
    "3 ranks, one file, streamed": ("whole.h5", "-n", 3, "--threads", 1, "--memory", "256K"),
    "3 uneven sites": ("part{rank}.h5", "-n", 3, "--threads", 2),
    "7 ranks, uneven files": ("part*.h5", "-n", 7, "--threads", 1),
    "2 sites of several files": ("site{rank}", "-n", 2, "--threads", 1),
}
CASES = [
    (normalize, division)
    for first, normalize in enumerate(NORMALIZATIONS)
    for second, division in enumerate(DIVISIONS)
    if first == second or os.environ.get("DKM_TEST_ALL")
]


def bits(path):
    with h5py.File(path) as file:
        return [file[name][:].tobytes() for name in ("centers", "labels", "sizes")], file.attrs["inertia"]


@pytest.mark.parametrize(("normalize", "division"), CASES)
def test_same_bits(solo, dkm, normalize, division):
    random = np.random.default_rng(1)
    rows = random.standard_t(3, (30_011, 5)) + random.normal(size=(9, 5))[random.integers(9, size=30_011)] * 3
    rows = rows * [1, 1e-3, 50, 7, 0] + [0, 0, 1e6, -3, 14.62]
    rows[5::977, 1] = np.nan
    files = {"whole.h5": rows}
    files |= zip(["part0.h5", "part1.h5", "part2.h5"], np.split(rows, [20_001, 20_001]), strict=True)
    files |= zip(["site0/a.h5", "site1/2.h5", "site1/10.h5"], np.split(rows, [1, 700]), strict=True)
    for name, part in files.items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with h5py.File(name, "w") as file:
            file["rows"] = part

    fit = f"fit -k 7 --normalize {normalize}"
    solo(f"{fit} whole.h5 --threads 1 -o one.h5")
    solo(f"{fit} part*.h5 --threads 2 -o two.h5")
    dkm(*fit.split(), *DIVISIONS[division], "-o", "many.h5")
    assert bits("one.h5") == bits("two.h5") == bits("many.h5")
