import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dkm.errors import InputError
from dkm.io.readers import bulk, text

PLAIN = "name,x,y\nann,1.5,-2\nbob,1234.25,4\ncy,5,6000\ndee,0.125,8\n"
VALUES = [[1.5, -2], [1234.25, 4], [5, 6000], [0.125, 8]]
GERMAN = PLAIN.replace(",", ";").replace(".", ",")

SAME = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "crcrlf": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "byte-order mark": "\ufeff" + PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": PLAIN.replace(",", ";"),
    "bars": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(",", "   ").replace("\n", " \n  "),
    "aligned with tabs": PLAIN.replace(",", "\t").replace("cy\t", "cy\t\t").replace("ann\t", "ann\t\t"),
    "padded": PLAIN.replace(",", " , "),
    "padded with tabs": PLAIN.replace(",", ",\t"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in PLAIN.split()),
    "last separator": PLAIN.replace("\n", ",\n"),
    "last separator below the header": "name,x,y\n" + PLAIN[9:].replace("\n", ",\n"),
    "blank rows": PLAIN.replace("bob", "\n,,\n  \nbob") + ",,\n\n",
    "titles": "Survey of 2024\nRows,4,\n\n" + PLAIN,
    "comments": "# from, the, lab\n# v2\n" + PLAIN.replace("cy", "# recalibrated\ncy"),
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "groups above the header": ",Size,Size\n" + PLAIN,
    "units row": PLAIN.replace("y\n", "y\n,cm,[mg]\n", 1),
    "totals": PLAIN + "Total,1240.875,6010\n",
    "remark": PLAIN + "\nSource: the lab\n",
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "thousands points": GERMAN.replace("1234", "1.234").replace("6000", "6.000"),
    "thousands commas": PLAIN.replace("1234.25", '"1,234.25"').replace("6000", '"6,000"'),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "brackets": PLAIN.replace("-2", "(2)"),
    "minus sign": PLAIN.replace("-2", "\u22122"),
    "fortran": PLAIN.replace("6000", "6.0D+03"),
    "units": "name,x,y\nann,$1.5,-2 kg\nbob,$1234.25,4 kg\ncy,$5,6000 kg\ndee,$0.125,8 kg\n",
    "line break in a name": PLAIN.replace("bob", '"b,\n""o""\n\nb"'),
    "inch mark": PLAIN.replace("bob", '5" bob'),
    "hash in a name": PLAIN.replace("ann", "#1").replace("bob", "# 2"),
    "a firm called Total": PLAIN.replace("dee", "Total"),
}


@pytest.fixture(params=["python", "polars", "small pieces"])
def route(request, monkeypatch):
    if request.param != "python":
        monkeypatch.setattr(text, "BULK_BYTES", 0)
    if request.param == "small pieces":
        monkeypatch.setattr(text, "PIECE_BYTES", 150)


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(read, write, route, form):
    table = read(write(SAME[form]))
    assert (table.features, table.values.tolist(), table.input_rows) == (("x", "y"), VALUES, 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("names", [("größe", "höhe"), ("t °C", "µm"), ("año", "preço €"), ("âge", "durée")])
def test_encodings(read, write, encoding, names):
    table = read(write(PLAIN.replace("x,y", ",".join(names)), encoding=encoding))
    assert (table.features, table.values.tolist()) == (names, VALUES)


def test_the_first_accent_may_come_late(read, write, route):
    content = "id,x\n" + "a,1\n" * 200 + "Müller,2\nJosé,3\n"
    assert read(write(content, encoding="cp1252")).ids[-2:] == ["Müller", "José"]


@pytest.mark.parametrize(
    ("content", "features", "values"),
    [
        ("1,2\n1.5,1.8\n5,8\n8,8\n", ("column 1", "column 2"), [[1, 2], [1.5, 1.8], [5, 8], [8, 8]]),
        ("7\n", ("column 1",), [[7]]),
        ("x,y\n1,2\n", ("x", "y"), [[1, 2]]),
        ("My data\n\nsepal length\n1\n2\n", ("sepal length",), [[1], [2]]),
        ("x\n1,5\n2\n3,25\n4,5\n", ("x",), [[1.5], [2], [3.25], [4.5]]),
        ("# x y\n1 2\n3 4\n", ("x", "y"), [[1, 2], [3, 4]]),
        ("# x,y\n1,2\n3,4\n", ("x", "y"), [[1, 2], [3, 4]]),
        ("# made by hand\n1 2\n3 4\n", ("column 1", "column 2"), [[1, 2], [3, 4]]),
        (",x\n0,5\n1,6\n", ("x",), [[5], [6]]),
        ("Unnamed: 0,x\n0,5\n1,6\n", ("x",), [[5], [6]]),
        ("#,x\n1,5\n2,6\n", ("x",), [[5], [6]]),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', ("x", "y"), [[5, 6], [7, 8]]),
        ("0,1\n0.5,1.0\n2.0,3.5\n4.5,1.0\n", ("0", "1"), [[0.5, 1], [2, 3.5], [4.5, 1]]),
        (",0,1\n0,5,6\n1,7,8\n2,9,9\n", ("0", "1"), [[5, 6], [7, 8], [9, 9]]),
        ("land,2019,2020\na,1,2\nb,3,4\nc,5,6\n", ("2019", "2020"), [[1, 2], [3, 4], [5, 6]]),
        ("gene,1,2,3\na,.5,.5,.5\nb,.5,.5,.5\nc,.5,.5,.5\n", ("1", "2", "3"), [[0.5] * 3] * 3),
        ("0,1,2,3,4,5\n" + "7,0,0,9,0,3\n" * 3, tuple("012345"), [[7, 0, 0, 9, 0, 3]] * 3),
        ("m,s\n1,2\n3,4\n", ("m", "s"), [[1, 2], [3, 4]]),
        ("Na,Mg\n1,2\n3,4\n", ("Na", "Mg"), [[1, 2], [3, 4]]),
        ("x,x\n1,2\n", ("x", "x (2)"), [[1, 2]]),
        ("day,x\n20200101,1\n20200102,2\n", ("day", "x"), [[20200101, 1], [20200102, 2]]),
        ("date,x\n45292,1\n45293,2\n", ("x",), [[1], [2]]),
        ("batch,x\n2024_01,1\n2024_02,2\n", ("x",), [[1], [2]]),
        ("room\tx\nRoom 1\t5\nRoom 2\t6\n", ("x",), [[5], [6]]),
        ("x;y\n1,234;2,345\n3,456;4,567\n", ("x", "y"), [[1.234, 2.345], [3.456, 4.567]]),
    ],
)
def test_headers_and_separators(read, write, content, features, values):
    table = read(write(content))
    assert (table.features, table.values.tolist()) == (features, values)


@pytest.mark.parametrize("gap", ["", "?", "NA", "n/a", "nan", "NULL", " - ", "#N/A"])
@pytest.mark.parametrize("header", ["x,y\n", ""])
def test_missing_values(read, write, route, gap, header):
    table = read(write(f"{header}{gap},1\n2,3\n4,{gap}\n5,6\n7,8\n"))
    assert table.usable.tolist() == [False, True, False, True, True]
    assert table.values.tolist() == [[2, 3], [5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\noops,2\n3,4\n5,6\n", r"data.csv, line 2, column 1 \(x\): 'oops' is not a number"),
        ("oops,2\n3,4\n5,6\n", "line 1, column 1: 'oops'"),
        ("x\noops\n1\n2\n", "line 2, column 1"),
        (",x\na,oops\nb,1\nc,2\n", "line 2, column 2"),
        ("x\n1\n\noops\n2\n", "line 4, column 1"),
        ("x,y\n1,2\n3,4\nbad,worse\n", "line 4, column 1"),
        ("x,y\nbad,worse\n1,2\n3,4\n", "line 2, column 1"),
        ("x,y\n" + "1,2\n" * 3000 + "3,4x\n", "line 3002, column 2"),
        ("x,y\n" + "1,low\n" * 50 + "1,2\n1,3\n", "line 2, column 2"),
        ("x,y\n1,2\n3,#DIV/0!\n4,5\n", "line 3, column 2"),
        ("x,y\n1,2\n\n3,-inf\n", "line 4, column 'y': the value is infinite"),
        ("x,y\n1,2\n3,1e999\n", "line 3, column 'y': the value is infinite"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "line 4: 2 fields where the table has 3"),
        ("x,y,z\n1,2,3\n4,5\n7,8,9\n7,8,9\n", "line 3: 2 fields"),
        ("1,2\n4,5,6\n7,8,9\n7,8,9\n", "line 1: 2 fields"),
        ("x,y\n1,2\n3,4,5\n6,7\n8,9\n", "line 3: 3 fields"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "line 4: 3 fields"),
        ("x,y,z\n1,2\n3,4\n", "line 2: 2 fields"),
        ("n,x\na,1\nb,2\nc", "line 4: 1 field"),
        ('x,n\n1,a\n2,"b\n3,c\n', "line 3: a quote"),
        ("x\ty\n1,234\t1\n567\t2\n", "'1,234' could be 1.234 or 1234"),
        ("x;y\n1.530;1\n170;2\n", "'1.530' could be 1.53 or 1530"),
        ("x,y\n", "no rows of data"),
        ("", "no rows of data"),
        ("a,b\nc,d\n", "no column of numbers"),
        (b"\x00\x01\x02\xff" * 50, "is not HDF5, text"),
        (gzip.compress(PLAIN.encode())[:-12], "truncated or damaged"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_are_named(read, write, route, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_a_first_row_of_counting_numbers_may_be_data(read, write):
    rows = np.arange(32).reshape(4, 8).tolist()
    assert read(write("\n".join(" ".join(map(str, row)) for row in rows))).values.tolist() == rows


def test_gzip(read, write):
    assert read(write(gzip.compress(PLAIN.encode()), "data.csv.gz")).values.tolist() == VALUES


def test_a_column_that_starts_empty_is_a_feature(read, write, route):
    table = read(write("x,y,z,n\n" + "1,,,\n" * 1100 + "2,3,,a\n" * 1400 + "1,,,\n" * 100))
    assert (table.features, table.skipped) == (("x", "y"), 1200)
    assert table.ignored == {"z": "empty", "n": "text or dates"}


def test_a_very_long_cell(read, write):
    assert read(write("text,x\n" + "a" * 200_000 + ",1\nb,2\n")).values.tolist() == [[1], [2]]


def test_what_is_left_out_is_noted(read, write):
    assert "line 6" in read(write(SAME["totals"])).notes[0]


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", " , "])
def test_regular_text_takes_the_fast_way(read, write, monkeypatch, separator):
    monkeypatch.setattr(text, "BULK_BYTES", 0)
    results, fast = [], bulk.read
    monkeypatch.setattr(bulk, "read", lambda *args: results.append(fast(*args)) or results[-1])
    content = (PLAIN + "eve,1,?\n").replace(",", separator)
    assert read(write(content.replace(".", ",") if separator == ";" else content)).values.tolist() == VALUES
    assert [result is not None for result in results] == [True]


@settings(max_examples=120)
@given(
    rows=st.lists(
        st.tuples(
            st.text('ab ,;"\n#é', max_size=6).map(lambda name: f"n{name}n"),
            st.floats(allow_nan=False, allow_infinity=False),
            st.integers(-(2**53), 2**53),
        ),
        min_size=1,
        max_size=40,
    ),
    separator=st.sampled_from(",;\t"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    piece=st.integers(150, 600),
    bulk_bytes=st.sampled_from([0, 10**6]),
)
def test_whatever_python_writes_comes_back(
    read, tmp_path_factory, rows, separator, end, quoting, piece, bulk_bytes
):
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([("id", "x", "y"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(content.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "PIECE_BYTES", piece)
        patch.setattr(text, "BULK_BYTES", bulk_bytes)
        table = read(path)
    assert table.ids == [row[0] for row in rows]
    np.testing.assert_array_equal(table.values, [row[1:] for row in rows])
