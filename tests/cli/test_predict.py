import socket
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest

FIT = "fit people.csv -k 2 --id-column who --exclude w --normalize none -o run.h5"


def read(path):
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            return {name: (d.asstr() if d.dtype.kind == "S" else d)[:].tolist() for name, d in file.items()}
    frame = pl.read_csv(path) if path.endswith(".csv") else pl.read_parquet(path)
    return frame.with_columns(pl.col("distance").fill_null(np.nan)).to_dict(as_series=False)


@pytest.mark.parametrize("out", ["labels.csv", "labels.parquet", "labels.h5"])
def test_id_cluster_and_distance_come_in_input_order(solo, people, out):
    solo(FIT)
    solo("predict run.h5 people.csv -o", out)
    figures = solo("predict run.h5 people.csv --json -o", out)  # replaces the first
    assert figures == {"output": out, "rows": 5, "skipped": 1, "sizes": [3, 2]}
    found, guard = read(out), "'" * out.endswith(".csv")
    assert found["who"] == ["007", f"{guard}=1+1", "c", "-5", f"{guard}@e", "f"]
    assert found["cluster"] == [1, 1, -1, 0, 0, 0]
    np.testing.assert_allclose(found["distance"], np.sqrt([2, 2, np.nan, 2, 2, 0]))


@pytest.mark.parametrize("out", ["mine.csv", "mine.parquet", "mine.h5", "people.csv", "run.h5", "new.txt"])
def test_no_other_file_is_replaced(solo, people, out):
    solo(FIT)
    Path("mine.csv").write_text("a,b,cluster,distance\n1,2,3,4\n")
    pl.DataFrame({"cluster": [1]}).write_parquet("mine.parquet")
    solo("generate --rows 5 -o mine.h5")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert out in solo("predict run.h5 people.csv -o", out, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("name", "written"), [("=id", "'=id"), ("cluster", "input_cluster"), ("a,b", "a,b")])
def test_awkward_id_names(solo, people, name, written):
    solo(FIT)
    pd.DataFrame({"Pay": [10, 2], name: [7, 8], "AGE": [61, 21]}).to_csv("new.csv", index=False)
    for _ in range(2):
        solo("predict run.h5 new.csv -o labels.csv --id-column 2")
    assert read("labels.csv") == {written: [7, 8], "cluster": [0, 1], "distance": [0, 0]}


def test_integer_ids_stay_integers(solo, people):
    solo(FIT)
    Path("new.csv").write_text(f"id,age,pay\n{2**62 + 1},61,10\n-3,21,2\n")
    solo("predict run.h5 new.csv -o labels.parquet")
    assert read("labels.parquet")["id"] == [2**62 + 1, -3]


def test_ids_of_unlike_ranks_share_one_type(solo, dkm, people):
    solo(FIT)
    ids = ["-1234567890123", "2", "é", ""]
    Path("new.csv").write_text("who,age,pay\n" + "".join(f"{who},1,2\n" for who in ids))
    dkm("predict", "run.h5", "new.csv", "-o", "{host}.h5", "-n", 2)
    assert read(f"{socket.gethostname()}.h5")["who"] == ids


def test_gaps_get_the_means_of_the_fit(solo, people):
    solo(FIT, "--missing", "mean")
    Path("new.csv").write_text("age,pay\n,2\n45,2\n1000,2\n")
    solo("predict run.h5 new.csv -o labels.csv")
    filled, mean, _ = read("labels.csv")["distance"]
    assert filled == mean


def test_the_dataset_and_the_ids_of_the_fit_are_found_again(solo):
    with h5py.File("two.h5", "w") as file:
        file["a"], file["b"], file["meta/who"] = np.ones((3, 1)), [[0.0], [9.0], [1.0]], [5, 6, 7]
    solo("fit two.h5 -k 2 --dataset b --id-column meta/who")
    solo("predict result.h5 two.h5 -o labels.csv")
    assert read("labels.csv")["meta/who"] == [5, 6, 7] and read("labels.csv")["cluster"] == [0, 1, 0]


def test_streaming_on_three_ranks_gives_the_same_file(solo, dkm):
    rows = np.random.default_rng(0).normal(size=(150_000, 4))
    rows[::1001, 2] = np.nan
    with h5py.File("rows.h5", "w") as file:
        file["rows"], file["id"] = rows, np.arange(len(rows))
    solo("fit rows.h5 -k 200 --max-iter 2 --init random")
    solo("predict result.h5 rows.h5 -o one.csv")
    dkm("predict", "result.h5", "rows.h5", "-o", "three.csv", "-n", 3, "--memory", "1M")
    assert Path("one.csv").read_bytes() == Path("three.csv").read_bytes()
    with h5py.File("result.h5") as file:
        assert read("one.csv")["cluster"] == file["labels"][:].tolist()
