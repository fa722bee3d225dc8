from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dkm.io import mixture, splitting


def column(folder, name):
    """One list a site."""
    found = []
    for site in range(len(list(Path(folder).iterdir()))):
        with h5py.File(Path(folder, f"site{site}.h5")) as file:
            found.append((file[name].asstr() if file[name].dtype.kind in "OS" else file[name])[:].tolist())
    return found


def joined(folder, name):
    return [row for site in column(folder, name) for row in site]


@pytest.mark.parametrize(("classes", "weights"), [("team", "w"), ("class", "weight")])
def test_sites_fit_as_their_source_does(solo, people, classes, weights):
    roles = "--id-column who --class-column team --weight-column w"
    solo(f"shard people.csv --sites 4 -o sites {roles}")
    assert column("sites", "id") == [["007", "=1+1"], ["c"], ["-5", "@e"], ["f"]]
    whole = solo(f"fit people.csv -k 2 {roles} --json")
    parts = solo(f"fit sites -k 2 --class-column {classes} --weight-column {weights} --json")
    for key in ("rows", "skipped", "features", "centers", "inertia", "rand"):
        assert parts[key] == whole[key]


def test_a_column_keeps_its_name_where_that_is_another_s_role(solo):
    Path("boxes.csv").write_text("x,weight,data\n1,light,2\n2,heavy,3\n")
    solo("shard boxes.csv --sites 1 -o sites --class-column weight --weight-column data")
    assert joined("sites", "weight") == joined("sites", "class") == ["light", "heavy"]
    assert solo("fit sites -k 1 --weight-column data --json")["centers"] == [[pytest.approx(1.6)]]


def test_a_model_of_sites_reads_their_headerless_source(solo):
    Path("rows.data").write_text("101,1,9,7,0\n102,2,8,7,0\n103,9,1,7,1\n")
    solo("shard rows.data --sites 2 -o sites --id-column 1 --exclude 4 --class-column 5")
    solo("fit sites -k 2")
    solo("predict result.h5 rows.data -o labels.csv")
    assert pd.read_csv("labels.csv").iloc[:, :2].to_numpy().tolist() == [[101, 0], [102, 0], [103, 1]]


def test_a_lone_column_of_words_is_kept(solo):
    assert "Also kept  species" in solo("shard iris.csv --sites 3 -o sites").stdout
    assert solo("fit sites -k 3 --class-column species --json")["rand"] > 0.8


def test_a_shuffle_keeps_each_row_with_its_class(solo):
    solo("shard iris.csv --sites 7 -o sites --split shuffle --class-column species")
    rows = [[*row, name] for row, name in zip(joined("sites", "data"), joined("sites", "class"), strict=True)]
    assert sorted(rows) == sorted(pd.read_csv("iris.csv").to_numpy().tolist())
    assert all(len(site) in (21, 22) and len(set(site)) == 3 for site in column("sites", "class"))


def test_by_class(solo):
    assert "--class-column" in solo("shard iris.csv --sites 3 -o sites --split class", status=2).stderr
    solo("shard iris.csv --sites 3 -o sites --split class --class-column 5")
    assert column("sites", "class") == [[name] * 50 for name in ("setosa", "versicolor", "virginica")]


@given(st.lists(st.integers(-1, 5), min_size=1, max_size=40), st.integers(1, 5))
def test_sites_get_runs_of_classes(classes, count):
    classes = np.array(classes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "_BLOCK_ROWS", 7)
        site = np.concatenate([chosen for _, chosen in splitting.by_class(classes, 6, count)])
    assert (np.diff(site[np.argsort(classes, kind="stable")]) >= 0).all()
    sizes = np.bincount(site, minlength=count)
    if len(set(classes)) >= count:
        assert sizes.all() and len(set(zip(classes, site, strict=True))) == len(set(classes))
    else:
        assert np.ptp(sizes) <= 1


def test_existing_data_is_replaced_only_on_request(solo):
    for _ in range(2):
        solo("shard iris.csv --sites 3 -o sites")
    before = {path: path.read_bytes() for path in Path("sites").iterdir()}
    for other in ("iris.csv --sites 3 --split shuffle", "iris.csv --sites 2", "iris.csv --sites 4"):
        assert "--replace" in solo(f"shard {other} -o sites", status=2).stderr
    assert "an input" in solo("shard sites --sites 2 -o sites --replace", status=2).stderr
    assert {path: path.read_bytes() for path in Path("sites").iterdir()} == before

    solo("shard iris.csv --sites 2 -o sites --replace")
    assert list(map(len, column("sites", "data"))) == [75, 75]
    Path("sites/site1.h5").write_text("mine")
    solo("generate --sites 2 -o sites --replace", status=2)
    assert Path("sites/site1.h5").read_text() == "mine"


def test_names_of_many_columns_survive(solo):
    solo("generate --rows 3 -d 5000 -k 2 -o wide.h5")
    assert solo("fit wide.h5 -k 1 --json")["features"][-1] == "x5000"


def test_generated_rows_do_not_depend_on_their_files(solo, monkeypatch):
    monkeypatch.setattr(mixture, "_BLOCK_VALUES", 100)
    for out in ("one --sites 1", "five --sites 5", "rows.csv", "rows.parquet"):
        solo(f"generate --rows 333 -d 3 -k 4 --dtype float64 -o {out}")
    assert joined("one", "data") == joined("five", "data")
    for frame in (pd.read_csv("rows.csv"), pd.read_parquet("rows.parquet")):
        assert frame.pop("class").tolist() == [f"c{number}" for number in joined("five", "class")]
        assert frame.to_numpy().tolist() == joined("one", "data")
    assert "--replace" in solo("generate -o rows.csv", status=2).stderr


def test_a_mixture_is_as_asked(solo):
    solo("generate --rows 5e4 -d 6 -k 3 --spread 0.5 --imbalance 4 --outliers 0.125 -o rows.h5")
    with h5py.File("rows.h5") as file:
        rows, classes, centres = file["data"][:], file["class"][:], file["data"].attrs["centers"]
    np.testing.assert_allclose(np.bincount(classes + 1) / 5e4, [0.125, 0.5, 0.25, 0.125], atol=0.01)
    assert (rows - centres[classes])[classes >= 0].std() == pytest.approx(0.5, rel=0.02)
    assert rows[classes < 0].std() > 50
