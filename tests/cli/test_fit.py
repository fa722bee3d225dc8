import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import dkm as library

PEOPLE = "people.csv -k 2 --id-column who --class-column team --exclude w"


def stored(path, name):
    with h5py.File(path) as file:
        return file[name][()]


def test_the_figures_are_those_of_the_stored_labels(solo):
    found = solo("fit iris.csv -k 3 --class-column species --tol 0 --json")
    iris, labels = pd.read_csv("iris.csv"), stored("result.h5", "labels")
    rows = iris.drop(columns="species")
    scaled = (rows - rows.mean()) / rows.std(ddof=0)
    assert (found["rows"], found["skipped"], found["features"]) == (150, 0, list(rows))
    assert (found["k"], found["ranks"], found["normalize"], found["converged"]) == (3, 1, "zscore", True)
    assert found["sizes"] == np.bincount(labels).tolist() == sorted(found["sizes"], reverse=True)
    np.testing.assert_allclose(found["centers"], rows.groupby(labels).mean(), rtol=1e-12)
    errors = (scaled - scaled.groupby(labels).transform("mean")) ** 2
    assert found["inertia"] == pytest.approx(errors.to_numpy().sum(), rel=1e-12)
    assert found["adjusted_rand"] == pytest.approx(adjusted_rand_score(iris.species, labels))


def test_show_repeats_what_fit_said(solo, people):
    said = solo(f"fit {PEOPLE} --normalize none")
    assert solo("show result.h5").stdout == said.stdout
    assert "5 rows from people.csv" in said.stdout and "skipped 1 of 6 rows" in said.stderr
    assert ["0", "3", "60.0%", "b", "100%", "61.00", "10.00"] in map(str.split, said.stdout.splitlines())
    assert solo(f"fit {PEOPLE} --json") == solo("show result-2.h5 --json")
    assert stored("result.h5", "labels").tolist() == [1, 1, -1, 0, 0, 0]


def test_a_wide_result_is_cut_to_the_screen_unless_all_is_asked(solo):
    solo("generate --rows 200 -d 40 -o wide.h5")
    assert "5 more clusters and" in solo("fit wide.h5 -k 25").stdout
    assert " x40\n" in solo("show result.h5 --all").stdout


def test_a_name_cannot_steer_the_terminal(solo):
    Path("odd.csv").write_text("a\x1b[2Jb,c\n1,2\n3,4\n")
    assert "a\\x1b[2Jb" in solo("fit odd.csv -k 1").stdout


def test_given_centres_are_matched_by_name_and_keep_their_order(solo, people):
    Path("start.csv").write_text("PAY,age\n0,20\n10,60\n")
    np.testing.assert_allclose(solo(f"fit {PEOPLE} --init start.csv --json")["centers"], [[21, 2], [61, 10]])
    np.testing.assert_allclose(
        solo(f"fit {PEOPLE} --init result.h5 --columns pay --json")["centers"], [[2], [10]]
    )


def test_cosine_does_not_normalize_unless_asked(solo):
    assert solo("fit iris.csv -k 2 --metric cosine --json")["normalize"] == "none"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("iris.csv", "-k"),
        ("iris.csv -k 0", "whole number"),
        ("iris.csv -k 151", "150"),
        ("iris.csv -k 1000000000000 --class-column species", "150"),
        (f"iris.csv -k 3 --seed {2**64}", "seed"),
        ("absent.csv -k 3", "absent.csv"),
        ("iris.csv -k 3 --memory lots", "2G"),
        ("iris.csv -k 3 --tol -1", "tol"),
        ("iris.csv -k 3 --init kmeans++", "k-means++"),
        ("iris.csv -k 3 --init iris.csv", "150"),
        ("iris.csv -k 3 -o labels.csv", "dkm predict"),
        ("iris.csv -k 3 -o folder/", "name of a file"),
        ("iris.csv -k 3 -o absent/run.h5", "no folder"),
        ("data.h5 -k 3 -o data.h5", "no dkm result"),
        ("run.h5 --dataset centers -k 1 -o link.h5", "both an input and an output"),
        ("iris.csv -k 2 --init run.h5 -o run.h5", "both an input and an output"),
    ],
)
def test_bad_usage_gets_one_line_and_changes_no_file(solo, words, cause):
    solo("generate --rows 9 -o data.h5")
    solo("fit iris.csv -k 2 -o run.h5")
    os.symlink("run.h5", "link.h5")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ended = solo(f"fit {words}", status=2)
    assert cause in ended.stderr and ended.stderr.count("\n") == 1 and not ended.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["fit big.h5 -k 2 -o run.h5", "predict run.h5 big.h5 -o old.parquet"])
def test_a_disk_that_fills_up_loses_nothing(solo, dkm, command):
    solo("generate --rows 1e5 -d 1 -o big.h5")
    solo("fit big.h5 -k 2 -o run.h5")
    solo("predict run.h5 big.h5 -o old.parquet")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ended = dkm(*command.split(), "-q", under=("sh", "-c", 'ulimit -f 200; exec "$@"', "sh"), status=1)
    assert "cannot write" in ended.stderr and ended.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_disk_may_fill_up_at_any_byte(solo, dkm):
    solo("fit iris.csv -k 3 --class-column species")
    script = """if True:
        import os, resource
        from dkm.errors import DkmError
        from dkm.io import result
        stored = result.read("result.h5")
        for limit in range(0, 12_000, 700):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            try:
                result.save(stored, "copy.h5")
            except DkmError as error:
                print(error)"""
    ended = dkm(program=("-c", script))
    assert ended.stdout.count("cannot write copy.h5: File too large") == 18 and not ended.stderr
    assert sorted(os.listdir()) == ["iris.csv", "result.h5"]


def test_each_site_keeps_only_its_own_labels(solo, dkm):
    solo("fit iris.csv -k 3 -o whole.h5")
    solo("shard iris.csv --sites 3 -o .")
    found = json.loads(dkm("fit", "site{rank}.h5", "-k", 3, "-n", 3, "-o", "run{rank}.h5", "--json").stdout)
    assert found["ranks"] == 3 and found["bytes_sent"] > 0
    whole = stored("whole.h5", "labels").reshape(3, 50)
    for rank in range(3):
        assert stored(f"run{rank}.h5", "labels").tolist() == whole[rank].tolist()
        assert stored(f"run{rank}.h5", "run/sizes").tolist() == [
            list(np.bincount(w, minlength=3)) for w in whole
        ]
    solo("predict run{rank}.h5 site0.h5 -o labels.csv")
    assert pd.read_csv("labels.csv").cluster.tolist() == whole[0].tolist()


def test_medoids_are_given_as_input_rows_and_ids(solo, people):
    found = solo(f"fit {PEOPLE} --algorithm pam --json")
    assert (found["medoid_rows"][0], found["medoid_ids"][0], found["centers"][0]) == (5, "f", [61, 10])


def test_memberships_stay_on_their_site(solo):
    shutil.copy("iris.csv", "site0.csv")
    fuzzy = "fit site{rank}.csv -k 3 --algorithm fuzzy -o"
    assert "--share-rows" in solo(fuzzy, "run.h5").stderr
    with h5py.File("run.h5") as file:
        assert "memberships" not in file
    solo(fuzzy, "run{rank}.h5")
    np.testing.assert_allclose(stored("run0.h5", "memberships").sum(axis=1), np.ones(150), rtol=1e-5)


def test_python_and_the_command_line_share_their_results(solo):
    rows = pd.read_csv("iris.csv").drop(columns="species")
    solo("fit iris.csv -k 3")
    loaded = library.load("result.h5")
    assert loaded.labels_.tolist() == loaded.predict(rows).tolist() == stored("result.h5", "labels").tolist()

    model = library.KMeans(4).fit(rows.to_numpy())
    model.save("python.h5")
    assert solo("show python.h5 --json")["inertia"] == model.inertia_
    assert "150 rows" in solo("show python.h5").stdout
    solo("predict python.h5 iris.csv -o labels.csv")
    assert pd.read_csv("labels.csv").cluster.tolist() == model.labels_.tolist()


@pytest.mark.filterwarnings("error")
def test_a_model_of_nameless_columns_takes_plain_arrays(solo):
    solo("fit iris.csv -k 3")
    np.save("rows.npy", stored("result.h5", "centers"))
    solo("fit rows.npy -k 3 -o run.h5")
    assert library.load("run.h5").predict(np.load("rows.npy")).tolist() == stored("run.h5", "labels").tolist()


def test_a_result_of_format_version_1_still_works(solo):
    old = Path(__file__).with_name("iris-format-1.h5")
    shown = solo("show --json", old)
    assert (shown["sizes"], shown["features"][0]) == ([53, 50, 47], "sepal_length")
    assert (shown["inertia"], shown["rand"]) == pytest.approx((139.8205, 0.832215), abs=1e-4)
    solo("predict", old, "iris.csv", "-o", "labels.csv")
    assert pd.read_csv("labels.csv").cluster.tolist() == library.load(old).labels_.tolist()
