import math
import os
import resource
from fractions import Fraction

import h5py
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dkm.errors import DkmError, InputError
from dkm.io import budget, keeping, means, scratch


def test_globs_and_folders_are_in_natural_order(read, write, tmp_path):
    for number in (10, 2, 1):
        write(f"x\n{number}\n", f"parts/part{number}.csv")
    write("x\n", "parts/part3.csv")
    for junk in ("README.txt", "_SUCCESS", ".hidden.csv", "plot.png"):
        write("x\n99\n", f"parts/{junk}")
    with h5py.File(tmp_path / "parts/result.h5", "w") as file:
        file.attrs["format"] = "dkm result"
    for pattern in ("parts", "parts/part*.csv"):
        table = read(tmp_path / pattern)
        assert table.values.ravel().tolist() == [1, 2, 10]
        assert [entry[1:] for entry in table.inputs] == [(0, 1), (1, 2), (2, 2), (2, 3)]


def test_bad_paths(read, write, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    sites = write("1\n", "site0.csv"), write("2\n", "site1.csv")
    for paths, message in (
        ([tmp_path / "*.h5"], "no such file"),
        ([tmp_path / "pipe"], "regular file"),
        ([tmp_path / "site{rank}.csv"], r"site1\.csv would be left out"),
        ([tmp_path / "site{rank}.csv", sites[0]], "all have"),
    ):
        with pytest.raises(InputError, match=message):
            read(*paths)


@pytest.fixture
def few_open_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("memory", [1, 1 << 30])
def test_more_files_than_may_be_open(read, tmp_path, few_open_files, memory):
    for number in range(150):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.create_dataset("x", data=[[number, 1]], chunks=number % 2 == 0 or None)
    assert read(tmp_path, memory=memory).values[:, 0].tolist() == list(range(150))


def test_missing_values(read, write):
    path = write("id,x,y,w\na,1,10,1\nb,?,20,1\nc,5,30,\nd,3,60,2\n")
    skipped = read(path, weight_column="w")
    assert (skipped.values.tolist(), skipped.skipped) == ([[1, 10], [3, 60]], 2)
    assert (skipped.ids, skipped.usable.tolist()) == (list("abcd"), [True, False, False, True])
    assert read(path, exclude=("w",), missing="mean").values[:, 0].tolist() == [1, 3, 5, 3]
    assert read(path, features=("x",), missing="mean", fill=np.array([9.0])).values[1, 0] == 9
    with pytest.raises(InputError, match="line 3, column 'x': the value is missing"):
        read(path, missing="error")


def test_losing_most_rows_names_the_columns(read, write):
    with pytest.raises(InputError, match=r"3 of 4 rows have missing values, in y \(3\), x \(1\)"):
        read(write("x,y,z\n1,?,1\n?,?,1\n3,?,1\n4,5,1\n"))


def test_negative_weights(read, write):
    with pytest.raises(InputError, match="line 3: a weight must be 0 or more, not -1"):
        read(write("x,w\n1,1\n2,-1\n"), weight_column="w")


@given(arrays(float, st.tuples(st.integers(1, 40), st.just(2)), elements=st.floats(-1e290, 1e290)))
def test_sums_are_exact(values):
    for column, parts in zip(values.T, means.exact_sums(values).T, strict=True):
        assert sum(map(Fraction, parts)) == sum(map(Fraction, column))


def write_hdf5(path, data, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=data, **options)


WRITERS = {
    "plain.h5": write_hdf5,
    "packed.h5": lambda path, data: write_hdf5(path, data, chunks=(700, 2), compression="lzf"),
    "data.npy": np.save,
    "data.parquet": lambda path, data: pl.DataFrame(data).write_parquet(path, row_group_size=900),
    "data.csv": lambda path, data: pl.DataFrame(data.astype(float)).write_csv(path),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(keeping, "_LEAST_BLOCK_BYTES", 8192)
    monkeypatch.setattr(keeping, "_PART_BYTES", 8192)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("missing", ["skip", "mean"])
@pytest.mark.parametrize("roles", [{}, {"weight_column": "4", "class_column": "5"}], ids=["plain", "roles"])
@pytest.mark.parametrize("home", ["memory", "scratch", "no scratch"])
def test_rows_are_the_same_wherever_they_are_kept(
    read, tmp_path, small_blocks, monkeypatch, name, missing, roles, home
):
    random = np.random.default_rng(0)
    data = random.random((6000, 5), np.float32)
    data[:, 4] = random.integers(3, size=6000)
    data[[0, 2500, 2501, 5999], [0, 1, 2, 1]] = np.nan
    WRITERS[name](tmp_path / name, data)
    if home == "no scratch" and name.endswith((".h5", ".npy")):
        monkeypatch.setattr(scratch, "free_bytes", lambda: 6000 * (16 + 12 * bool(roles)))
    table = read(tmp_path / name, memory=1 << 30 if home == "memory" else 1000, missing=missing, **roles)

    features = data[:, : 3 if roles else 5].astype(float)
    gaps = np.isnan(features)
    usable = ~gaps.any(axis=1) | (missing == "mean")
    fill = [math.fsum(column[~np.isnan(column)]) / np.sum(~np.isnan(column)) for column in features.T]
    assert table.shard.resident == (home == "memory")
    np.testing.assert_array_equal(table.values, np.where(gaps, fill, features)[usable])
    np.testing.assert_array_equal(table.usable, usable)
    if roles:
        np.testing.assert_array_equal(table.weights, data[usable, 3])
        np.testing.assert_array_equal(table.classes, data[usable, 4])


def test_per_row_arrays_outlive_the_passes(read, tmp_path, small_blocks):
    np.save(tmp_path / "data.npy", np.arange(9000.0))
    shard = read(tmp_path / "data.npy", memory=1000).shard
    totals = shard.per_row(np.int32, 2)
    for _ in range(2):
        for block in shard.blocks():
            assert block.values.flags.aligned and block.values.flags.c_contiguous and len(block.values) < 9000
            totals[block.span] += block.values.astype(np.int32)
    assert totals[:, 1].tolist() == list(range(0, 18000, 2))


def test_a_file_that_changes_between_passes(read, tmp_path, small_blocks):
    np.save(tmp_path / "data.npy", np.arange(9000.0))
    shard = read(tmp_path / "data.npy", memory=1000).shard
    os.truncate(tmp_path / "data.npy", 500)
    with pytest.raises(InputError, match="changed while"):
        list(shard.blocks())


def test_streaming_needs_scratch_space(read, write, monkeypatch, tmp_path):
    path = write("x\n" + "1\n" * 1000)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(DkmError, match="set TMPDIR"):
        read(path, memory=1000)
    monkeypatch.setattr(scratch, "free_bytes", lambda: 100)
    with pytest.raises(InputError, match="1,000 rows exceed the memory budget"):
        read(path, memory=1000)


def test_slurm_allocations():
    assert budget.slurm_allocation({}) == 0
    assert budget.slurm_allocation({"SLURM_MEM_PER_NODE": "2048"}) == 2 << 30
    assert budget.slurm_allocation({"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "6"}) == 3 << 30


@pytest.mark.parametrize(
    ("member", "top", "limit", "used"),
    [
        ("0::/job/step", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_cgroup_limits(tmp_path, member, top, limit, used):
    job = tmp_path / "sys/fs/cgroup" / top / "job"
    (job / "step").mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu:/other\n{member}\n")
    (job / "step" / limit).write_text("max\n")
    (job / limit).write_text("1000\n")
    (job / "memory.stat").write_text(f"{used} 100\nfile 700\n")
    assert list(budget.cgroup_rooms(tmp_path)) == [(str(job), 900)]


def test_a_virtual_dataset_with_more_sources_than_may_be_open(read, tmp_path, few_open_files):
    layout = h5py.VirtualLayout((150, 2), "f8")
    for number in range(150):
        write_hdf5(tmp_path / f"{number}.h5", [[number + 1.0, 1]])
        layout[number] = h5py.VirtualSource(f"{number}.h5", "data", (1, 2))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert read(tmp_path / "all.h5").values[:, 0].tolist() == list(range(1, 151))
