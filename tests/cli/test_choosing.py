"""dkm fit with several k, and dkm compare."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from sklearn import metrics

from dkm.params import ALGORITHMS


def test_a_sweep_is_shown_stored_and_usable(solo):
    fitted = solo("fit iris.csv -k 1..4,8 --normalize none -o run.h5 --json")
    assert [line["k"] for line in fitted["sweep"]] == [1, 2, 3, 4, 8]
    assert fitted["sweep"][0]["silhouette"] is None
    assert fitted["sweep"][2]["inertia"] == pytest.approx(78.8514, rel=1e-4)
    assert (fitted["k"], fitted["recommended_k"], fitted["candidates"]) == (2, 2, [2, 3])
    assert not fitted["measures_agree"]
    assert solo("show run.h5 --json") == fitted
    shown = solo("show run.h5").stdout
    assert "Recommended k = 2" in shown and "3 (Calinski-Harabasz)" in shown and "exact, on all 150" in shown
    solo("predict run.h5 iris.csv -o labels.h5")
    with h5py.File("run.h5") as result, h5py.File("labels.h5") as predicted:
        np.testing.assert_array_equal(result["labels"], predicted["labels"])


@pytest.mark.parametrize("published", ["", "--as-published"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_sweeps(solo, algorithm, published):
    random = np.random.default_rng(0)
    np.save("rows.npy", rows := random.normal(size=(90, 3)) + 12 * np.eye(3).repeat(30, axis=0))
    fitted = solo(f"fit rows.npy -k 2..5 --algorithm {algorithm} {published} --normalize none --json")
    with h5py.File(fitted["result"]) as result:
        assert fitted["silhouette"] == pytest.approx(metrics.silhouette_score(rows, result["labels"][:]))
    assert published or fitted["sizes"] == [30, 30, 30]


@pytest.mark.parametrize(
    ("ks", "cause"),
    [
        ("5..2", "2..5"),
        ("0..3", "from 1 up"),
        ("2..", "from 1 up"),
        ("2..151", "at most 150"),
        ("2..1e30", "at most 1,000"),
        ("1,000", "without it"),
        ("2..3 --init iris.csv", "give one k"),
    ],
)
def test_bad_ranges(solo, ks, cause):
    assert cause in solo(f"fit iris.csv -k {ks}", status=2).stderr
    assert not Path("result.h5").exists()


def test_compare_gives_the_figures_of_single_fits(solo):
    common = "iris.csv -k 3 --class-column species --init random --json"
    found = solo(f"compare {common} --algorithm lloyd,genlin --normalize minmax,none --seed 5")
    assert [(line["normalize"], line["algorithm"]) for line in found["results"]] == [
        (normalize, algorithm) for normalize in ("minmax", "none") for algorithm in ("lloyd", "genlin")
    ]
    for line in found["results"]:
        assert [run["seed"] for run in line["runs"]] == [5, 6, 7]
        assert line["inertia"] == np.median([run["inertia"] for run in line["runs"]])
        alone = solo(f"fit {common} --algorithm {line['algorithm']} --normalize {line['normalize']} --seed 6")
        for name in ("inertia", "rand", "f_measure", "entropy", "iterations"):
            assert line["runs"][1][name] == alone[name]
        assert line["best"] == (line["adjusted_rand"] == max(x["adjusted_rand"] for x in found["results"]))


def test_without_classes_nothing_is_ranked_across_normalizations(solo):
    found = solo("compare iris.csv -k 3 --algorithm lloyd --seeds 1 --json")["results"]
    assert len({line["silhouette"] for line in found}) > 2
    assert [line["best"] for line in found] == [True] * 5
    assert "only within one normalization" in solo("compare iris.csv -k 3 --seeds 1").stdout


def test_compare_replaces_only_its_own_tables(solo):
    for name in ("table.csv", "table.json") * 2:
        printed = solo(f"compare iris.csv -k 3 --seeds 1 --normalize none -o {name} --json")
    assert json.loads(Path("table.json").read_text()) == printed
    lines = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [float(line["inertia"]) for line in lines] == [line["inertia"] for line in printed["results"]]
    before = Path("iris.csv").read_bytes()
    assert "stays" in solo("compare iris.csv -k 3 -o iris.csv", status=2).stderr
    assert Path("iris.csv").read_bytes() == before


def test_compare_goes_on_past_what_cannot_run(solo):
    np.save("vast.npy", np.arange(20.0)[:, None] * 1e200)
    ended = solo("compare vast.npy -k 2 --normalize none,minmax --seeds 1 -o table.csv")
    assert ended.stdout.count("not run") == 3 and ended.stderr.count("do not fit float64") == 1
    assert "at most 20" in solo("compare vast.npy -k 21", status=2).stderr
    assert "choose from" in solo("compare vast.npy -k 2 --algorithm loyd", status=2).stderr


def test_compare_on_sites_keeps_rows_there(solo, dkm):
    solo("shard iris.csv --sites 3 -o sites")
    line = (
        "compare sites/site{rank}.h5 -k 3 -n 3 --seeds 1 --normalize none --algorithm pam,lloyd,genlin --json"
    )
    pam, lloyd, genlin = json.loads(dkm(*line.split()).stdout)["results"]
    assert "--share-rows" in pam["refused"]
    assert lloyd["silhouette_method"] == "centre-based"
    assert 0 < genlin["bytes_sent"] < lloyd["bytes_sent"]
