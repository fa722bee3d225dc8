import datetime
from decimal import Decimal

import h5py
import hdf5plugin
import numpy as np
import openpyxl
import polars as pl
import pytest

from dkm.errors import InputError

ROWS = np.arange(60).reshape(10, 6)


@pytest.fixture
def hdf5(tmp_path):
    def hdf5(datasets, name="data.h5", attributes=(), **options):
        with h5py.File(tmp_path / name, "w") as file:
            for location, data in datasets.items():
                file.create_dataset(location, data=data, **options).attrs.update(attributes)
        return tmp_path / name

    return hdf5


@pytest.mark.parametrize(
    ("stored", "kept"),
    [
        *((code, code) for code in ("u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8")),
        *((">f4", "f4"), (">i2", "i2"), ("f2", "f4"), ("u4", "i8"), ("u8", "f8"), ("g", "f8"), ("?", "u1")),
    ],
)
def test_types_stay_narrow_and_exact(read, hdf5, tmp_path, stored, kept):
    data = ROWS.astype(stored)
    np.save(tmp_path / "data.npy", data)
    for path in (hdf5({"data": data}), tmp_path / "data.npy"):
        values = read(path).values
        assert (values.dtype, values.tolist()) == (np.dtype(kept), data.tolist())


def test_files_of_unlike_types_are_not_rounded(read, hdf5):
    table = read(hdf5({"x": np.float32([[0.5]])}, "a.h5"), hdf5({"x": np.int32([[2**24 + 1]])}, "b.h5"))
    assert table.values.tolist() == [[0.5], [2**24 + 1]]


@pytest.mark.parametrize(
    "options",
    [{"chunks": (3, 2)}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf"}, hdf5plugin.Zstd()],
)
def test_chunks_and_filters(read, hdf5, options):
    assert read(hdf5({"a/b/data": ROWS}, **options)).values.tolist() == ROWS.tolist()


@pytest.mark.parametrize("options", [{}, {"chunks": True}])
def test_further_dimensions_are_flattened(read, hdf5, options):
    path = hdf5({"images": ROWS.reshape(10, 2, 3)}, **options)
    assert read(path).values.tolist() == ROWS.tolist()
    assert read(path, columns=("1-2",)).values.tolist() == ROWS[:, :2].tolist()
    assert read(path, columns=("6", "1")).values.tolist() == ROWS[:, [5, 0]].tolist()


def test_records(read, hdf5, tmp_path):
    records = np.array(
        [(7, b"ant", 1.5, [1, 2]), (8, b"bee", 2.5, [3, 4])],
        [("id", "i8"), ("kind", "S3"), ("x", ">f4"), ("v", "i2", 2)],
    )
    np.save(tmp_path / "data.npy", records)
    for path in (hdf5({"table": records}), tmp_path / "data.npy"):
        table = read(path, class_column="kind")
        assert (table.features, table.ids, table.class_names) == (
            ("x", "v[1]", "v[2]"),
            ["7", "8"],
            ("ant", "bee"),
        )
        assert table.values.tolist() == [[1.5, 1, 2], [2.5, 3, 4]]


def test_a_dataset_for_each_column(read, hdf5):
    path = hdf5({"t/x": [1.5, 2.5], "t/y": [3, 4], "t/name": [b"a", b"b"], "t/z": [0, 1], "meta/v": [1]})
    for name in ("z", "t/z", "/t/z"):
        table = read(path, class_column=name)
        assert (table.features, table.values.tolist()) == (("x", "y"), [[1.5, 3], [2.5, 4]])
        assert table.classes.tolist() == [0, 1]


def test_vectors_beside_a_matrix(read, hdf5):
    path = hdf5({"data": ROWS, "y": ROWS[:, :1] % 4, "w": ROWS[:, 1], "id": 2**60 + ROWS[:, 0]})
    table = read(path, class_column="/y", weight_column="w")
    assert (table.values.tolist(), table.weights.tolist()) == (ROWS.tolist(), ROWS[:, 1].tolist())
    assert (table.class_names, table.ids[1]) == (("0", "2"), str(2**60 + 6))


def test_several_tables_are_listed(read, hdf5):
    path = hdf5({"train": ROWS, "more/test": ROWS[:4]})
    with pytest.raises(InputError, match=r"/more/test \(4, 6\), /train \(10, 6\); choose one with --dataset"):
        read(path)
    assert read(path, dataset="more/test").input_rows == read(path, dataset="more").input_rows == 4
    with pytest.raises(InputError, match="no table nope; it has /more/test, /train"):
        read(path, dataset="nope")


def test_names_from_an_attribute(read, hdf5):
    assert read(hdf5({"data": ROWS[:, :2]}, attributes={"columns": ["a", "é"]})).features == ("a", "é")


def test_netcdf_packing(read, hdf5):
    attributes = {"_FillValue": np.int16(-99), "scale_factor": 0.5, "add_offset": 10.0}
    table = read(hdf5({"t": np.int16([[1, 2], [-99, 3], [4, 5]])}, attributes=attributes))
    assert (table.values.tolist(), table.skipped) == ([[10.5, 11], [12, 12.5]], 1)


def test_netcdf_default_fill_and_bare_dimensions(read, tmp_path):
    with h5py.File(tmp_path / "data.nc", "w") as file:
        file.attrs["_NCProperties"] = "version=2"
        file.create_dataset("n", (3,), "f4").make_scale(
            "This is a netCDF dimension but not a netCDF variable."
        )
        file.create_dataset("x", (3,), "f4", fillvalue=9.969209968386869e36)[:2] = [1, 2]
    table = read(tmp_path / "data.nc")
    assert (table.features, table.values.tolist(), table.skipped) == (("x",), [[1], [2]], 1)


def test_a_virtual_dataset_needs_its_sources(read, hdf5, tmp_path):
    layout = h5py.VirtualLayout((10, 6), ROWS.dtype)
    for half in (0, 1):
        hdf5({"x": ROWS[5 * half : 5 * half + 5]}, f"half{half}.h5")
        layout[5 * half : 5 * half + 5] = h5py.VirtualSource(f"half{half}.h5", "x", (5, 6))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert read(tmp_path / "all.h5").values.tolist() == ROWS.tolist()
    hdf5({"other": ROWS}, "half1.h5")
    with pytest.raises(InputError, match=r"needs x in half1\.h5, which is missing"):
        read(tmp_path / "all.h5")
    (tmp_path / "half1.h5").unlink()
    with pytest.raises(InputError, match="that file is missing"):
        read(tmp_path / "all.h5")


def test_user_blocks_links_and_unwritten_data(read, hdf5, tmp_path):
    with h5py.File(tmp_path / "block.h5", "w", userblock_size=512) as file:
        file["data"] = ROWS
        file.create_dataset("unwritten", (2, 2), "f8", fillvalue=7)
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("block.h5", "data")
    assert read(tmp_path / "block.h5", dataset="data").values.tolist() == ROWS.tolist()
    assert read(tmp_path / "block.h5", dataset="unwritten").values.tolist() == [[7, 7], [7, 7]]
    assert read(tmp_path / "link.h5").values.tolist() == ROWS.tolist()


def test_npy_in_fortran_order_and_pickles(read, tmp_path):
    np.save(tmp_path / "data.npy", np.asfortranarray(ROWS))
    assert read(tmp_path / "data.npy").values.tolist() == ROWS.tolist()
    np.save(tmp_path / "data.npy", ROWS.astype(object))
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "data.npy")


def test_parquet(read, tmp_path):
    frame = {
        "id": [2**60 + 1, None, 3, 4],
        "day": [datetime.date(2024, 1, 1)] * 4,
        "kind": pl.Series(["a", "b", None, "b"], dtype=pl.Categorical),
        "^n.*$": [1, 2, 3, None],
        "price": [Decimal("1.10"), Decimal("2.25"), Decimal("3.00"), Decimal("4.00")],
        "v": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], None],
    }
    pl.DataFrame(frame).write_parquet(tmp_path / "data[1].parquet", row_group_size=3)
    table = read(tmp_path / "data[1].parquet", class_column="kind")
    assert table.features == ("^n.*$", "price", "v[1]", "v[2]")
    assert table.values.tolist() == [[1, 1.1, 1, 2], [2, 2.25, 3, 4], [3, 3, 5, 6]]
    assert (table.ids, table.classes.tolist()) == ([str(2**60 + 1), "", "3", "4"], [0, 1, -1])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook(read, tmp_path):
    day = datetime.date(2024, 1, 1)
    rows = [[], [None, "Report"], [None, "ID", "day", "x", "y"], [None, 7, day, 0.1, "1.234,5"], []]
    rows += [[None, 8, day, 2, 3], [None, 9, day, None, 4], [None, "Total", None, 2.1, 1241.5]]
    table = read(workbook(tmp_path / "a.xlsx", notes=[["Version", 2]], data=rows))
    assert (table.features, table.ids) == (("x", "y"), ["7", "8", "9"])
    assert table.values.tolist() == [[0.1, 1234.5], [2, 3]]
    rows[5][3] = "two"
    with pytest.raises(InputError, match=r"row 6, column \d \(x\): 'two'"):
        read(workbook(tmp_path / "b.xlsx", data=rows[:-1]))


def test_several_sheets_are_listed(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", north=ROWS.tolist(), south=[["x"], [1], [2]])
    with pytest.raises(InputError, match="north, south; choose one with --dataset"):
        read(path)
    assert read(path, dataset="south").values.tolist() == [[1], [2]]


WRITERS = {
    "data.h5": lambda path, data: h5py.File(path, "w").create_dataset("x", data=data).file.close(),
    "zip.h5": lambda path, data: (
        h5py.File(path, "w").create_dataset("x", data=data, compression=4).file.close()
    ),
    "data.npy": np.save,
    "data.parquet": lambda path, data: pl.DataFrame(data).write_parquet(path),
    "data.xlsx": lambda path, data: workbook(path, data=data.tolist()),
    "data.csv.gz": np.savetxt,
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_and_corrupt_files(read, tmp_path, name):
    path, random = tmp_path / name, np.random.default_rng(0)
    WRITERS[name](path, random.normal(size=(300, 3)))
    whole = path.read_bytes()
    for size in (5, 60, len(whole) // 2, len(whole) - 9):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=f"{name} is truncated or damaged"):
            read(path)
    for start in np.linspace(0, len(whole) - 40, 25, dtype=int):
        path.write_bytes(whole[:start] + random.bytes(40) + whole[start + 40 :])
        try:
            assert read(path).input_rows == 300  # formats without checksums cannot tell
        except InputError as error:
            assert name in str(error)
