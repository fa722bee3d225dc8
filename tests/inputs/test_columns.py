import numpy as np
import pytest

from dkm.errors import InputError

TABLE = "ID,kind,x,y,w\n007,b,1,2,1\n008,a10,3,4,0.5\n009,a2,5,6,2\n010,,7,8,0\n"


def test_roles(read, write):
    table = read(write(TABLE), class_column="Kind", weight_column="5")
    assert (table.features, table.ids) == (("x", "y"), ["007", "008", "009", "010"])
    assert table.ignored == {"ID": "the id", "kind": "the class", "w": "the weight"}
    assert (table.class_names, table.classes.tolist()) == (("a2", "a10", "b"), [2, 1, 0, -1])
    assert table.weights.tolist() == [1, 0.5, 2, 0]


@pytest.mark.parametrize(
    ("selection", "features"),
    [
        ({"columns": ("y", " X ")}, ("y", "x")),
        ({"columns": ("3-5",), "exclude": ("y",)}, ("x", "w")),
        ({"columns": ("id", "x")}, ("ID", "x")),
        ({"columns": ("x", "w"), "weight_column": "w"}, ("x",)),
        ({"exclude": ("3",), "id_column": "w"}, ("y",)),
    ],
)
def test_choosing(read, write, selection, features):
    assert read(write(TABLE), **selection).features == features


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"columns": ("z",)}, "no column 'z'; it has ID, kind, x, y, w"),
        ({"class_column": "6"}, "no column '6'"),
        ({"exclude": ("0",)}, "no column '0'"),
        ({"columns": ("kind",)}, "line 2, column 2 .kind.: 'b' is not a number"),
        ({"exclude": ("3-5",)}, "no column of numbers"),
    ],
)
def test_bad_choices(read, write, selection, message):
    with pytest.raises(InputError, match=message):
        read(write(TABLE), **selection)


def test_files_are_matched_by_name(read, write, tmp_path):
    np.save(tmp_path / "c.npy", [[5, 6, 1]])
    first = write("Höhe,y,k\n1,2,1\n", "a.csv")
    second = write("note;K; Y ;HO\u0308HE\nok;1.0;4;3\n", "b.csv")
    table = read(first, second, tmp_path / "c.npy", class_column="3")
    assert (table.features, table.values.tolist()) == (("Höhe", "y"), [[1, 2], [3, 4], [5, 6]])
    assert table.class_names == ("1",)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("x\n1\n", r"b\.csv has no column 'y'"),
        ("x,y,z\n1,2,3\n", r"a\.csv has no column 'z'.*b\.csv has it"),
        ("1,2,3\n", r"b\.csv has 3 columns, and .*a\.csv has 2"),
        ("x,y\n1,high\n2,low\n3,mid\n", r"b\.csv, line 2, column 2"),
        ("x,y\n1,2 lb\n", "'y' is in kg in .* but in lb"),
    ],
)
def test_files_that_disagree(read, write, other, message):
    with pytest.raises(InputError, match=message):
        read(write("x,y\n1,2 kg\n", "a.csv"), write(other, "b.csv"))


@pytest.mark.parametrize(
    ("features", "ignored", "content"),
    [
        (("x", "y"), {}, "extra,Y,X\n9,2,1\n"),
        (("x", "y"), {}, "1,2\n"),
        (("x", "y"), {}, "a,1,2\n"),
        (("column 1", "column 2"), {}, "name,p,q\na,1,2\n"),
        (("column 2", "column 3"), {"column 1": "the id"}, "9,1,2\n"),
        (("column 2", "column 3"), {"column 1": "the id"}, "1,2\n"),
        (("column 1", "column 2"), {"column 3": "the class"}, "1,2,9\n"),
    ],
)
def test_the_features_of_a_stored_model(read, write, features, ignored, content):
    table = read(write(content), features=features, ignored=ignored)
    assert (table.features, table.values.tolist()) == (features, [[1, 2]])


@pytest.mark.parametrize(
    ("features", "content", "message"),
    [
        (("x", "y"), "x,z\n1,2\n", "no column 'y'"),
        (("x", "y"), "1,2,3\n", "3 columns of numbers, but 2 are needed"),
        (("column 1", "column 2"), "1,2,3\n", "3 columns of numbers, but 2 are needed"),
        (("column 1", "column 2"), "1\n", "but 2 are needed"),
    ],
)
def test_inputs_that_do_not_fit_a_stored_model(read, write, features, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content), features=features)


def test_a_stored_model_remembers_its_id_column(read, write):
    assert read(write("x,key\n1,17\n"), features=("x",), ignored={"key": "the id"}).ids == ["17"]
