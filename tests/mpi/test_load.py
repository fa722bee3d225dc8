import math
import socket

import h5py
import numpy as np
import pytest

from dkm.errors import InputError
from dkm.io.load import load
from dkm.io.table import Selection


def write(path, rows):
    if path.suffix == ".csv":
        lines = [",".join(map(repr, row)) for row in rows.tolist()]
        path.write_text("\n\n".join(["# a table", *lines]))
    else:
        with h5py.File(path, "w") as file:
            file["data"] = rows


def own_values(table):
    return [row for block in table.shard.blocks() for row in block.values.tolist()]


@pytest.mark.parametrize("suffix", [".h5", ".csv"])
@pytest.mark.parametrize("memory", [None, 1])
def test_ranks_take_equal_runs_of_unequal_files(world, comm, shared_path, suffix, memory):
    rows = np.column_stack([np.arange(9), np.arange(9) // 3]).astype(float)
    if comm.rank == 0:
        for number, part in zip((2, 10, 11), np.split(rows, [3, 4]), strict=True):
            write(shared_path / f"part{number}{suffix}", part)
    world.barrier()
    table = load([str(shared_path)], Selection(class_column="2"), comm, memory, 1)
    own = np.array_split(rows, comm.size)[comm.rank]
    assert own_values(table) == own[:, :1].tolist()
    assert list(table.own_rows) == own[:, 0].tolist()
    assert (table.class_names, table.classes.tolist()) == (("0", "1", "2"), own[:, 1].tolist())
    assert [entry[1:] for entry in table.inputs] == [(0, 3), (3, 4), (4, 9)]


@pytest.mark.parametrize("suffix", [".h5", ".csv"])
def test_each_site_reads_its_own_disk_and_may_be_empty(comm, tmp_path, suffix):
    rows = np.full((5 if comm.rank else 0, 2), float(comm.rank))
    write(tmp_path / f"site{comm.rank}{suffix}", rows)
    table = load([str(tmp_path / f"site{{rank}}{suffix}")], Selection(), comm, None, 1)
    assert (table.per_site, table.input_rows, table.shard.features) == (True, 5 * comm.size - 5, 2)
    assert own_values(table) == rows.tolist()


def test_ranks_divide_their_hosts_rows(world, comm, shared_path):
    if comm.rank == 0:
        write(shared_path / f"{socket.gethostname()}.h5", np.arange(3.0))
    world.barrier()
    table = load([str(shared_path / "{host}.h5")], Selection(), comm, None, 1)
    assert np.ravel(own_values(table)).tolist() == np.array_split(np.arange(3), comm.size)[comm.rank].tolist()


def test_the_mean_is_global_and_exact(comm, tmp_path):
    rows = np.random.default_rng(0).lognormal(0, 12, (200, 2))
    rows[::7, 0] = np.nan
    write(tmp_path / f"{comm.rank}.h5", np.array_split(rows, comm.size)[comm.rank])
    table = load([str(tmp_path / "{rank}.h5")], Selection(missing="mean"), comm, None, 1)
    known = [column[~np.isnan(column)] for column in rows.T]
    assert table.fill.tolist() == [math.fsum(column) / len(column) for column in known]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: write(path, np.ones((4, 3))), "has 3 columns"),
        (lambda path: write(path, np.full((4, 2), np.inf)), "row 1, column 1: the value is infinite"),
    ],
)
def test_one_site_fails_and_every_rank_hears(comm, tmp_path, fault, message):
    write(tmp_path / f"site{comm.rank}.h5", np.ones((4, 2)))
    if comm.rank == 1:
        fault(tmp_path / "site1.h5")
    with pytest.raises(InputError, match=rf"site1\.h5.*{message}"), comm.together():
        load([str(tmp_path / "site{rank}.h5")], Selection(), comm, None, 1)
