import csv
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

from dkm import KMeans
from dkm.comm import Comm
from dkm.io import result
from dkm.io.load import load
from dkm.io.table import Selection
from dkm.report.scene import Sample, Scene


class Page(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.figures, self.links, self.texts = [], [], [], {}
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.figures += [value for name, value in attributes if tag == "figure" and name == "id"]
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data.strip())


def test_a_full_report_is_self_contained(solo):
    solo("shard iris.csv --sites 3 --split class --class-column species -o sites")
    solo("fit sites -k 2..4 --class-column species -o run.h5")
    solo("report run.h5 sites --plots plots")
    page, names = (
        Page(),
        ["clusters", "k-curve", "profiles", "sites", "sizes-by-site", "sizes", "convergence"],
    )
    assert page.figures == names
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert {"setosa", "petal_width"} <= set(page.texts["th"]) and "site1.h5: 50 rows" in page.texts["text"]
    assert all(Path("plots", f"{name}.png").read_bytes().startswith(b"\x89PNG") for name in names)


def test_names_stay_text(solo):
    names = ["<script>", "$x$", "</svg><b>&amp;", "{{ 7 * 7 }}", r"$\nosuch{$", "身長"]
    with open("odd.csv", "w", newline="") as file:
        rows = np.random.default_rng(0).normal(size=(20, 7)).tolist()
        csv.writer(file).writerows([[*names, "bell\a", "kind"], *([*row, "<img src=x>"] for row in rows)])
    solo("fit odd.csv -k 2 --class-column kind -o run.h5")
    assert not solo("report run.h5 odd.csv --plots plots --format svg --quiet").stderr
    page, drawn = Page(), set(ElementTree.parse("plots/profiles.svg").getroot().itertext())
    assert not {"script", "img", "b"} & set(page.tags)
    for name in [*names, r"bell\x07"]:
        assert name in page.texts["th"] and name in page.texts["text"] and name in drawn
    assert "<img src=x>" in page.texts["th"]
    assert "身長. --format svg" in solo("report run.h5 --plots plots").stderr


@pytest.mark.parametrize(
    ("features", "k", "more"), [(1, 3, ""), (2, 1, ""), (3, 1, ""), (2, 2, "--metric cosine"), (500, 200, "")]
)
def test_any_shape(solo, features, k, more):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(400, features)))
    solo(f"fit rows.npy -k {k} {more} -o run.h5")
    assert not solo("report run.h5 rows.npy --quiet").stderr
    assert Page().figures == ["clusters", "profiles", "sizes", "convergence"]
    assert Path("report.html").stat().st_size < 3e6


def test_works_from_a_model_saved_in_python(solo):
    KMeans(2).fit([[0, 0, 0], [0, 1, 0], [9, 9, 9]]).save("run.h5")
    solo("report run.h5")
    assert Page().texts["h1"] == ["2 clusters in 3 rows"]


def test_replaces_only_its_own_files(solo):
    solo("fit iris.csv -k 1 --columns 1 -o run.h5")
    for kind in ("png", "svg") * 2:
        solo(f"report run.h5 --plots plots --format {kind}")
    for path, line in (("mine.html", "-o mine.html"), ("plots/sizes.png", "--plots plots -o new.html")):
        Path(path).write_text("mine")
        assert "stays" in solo(f"report run.h5 {line}", status=2).stderr
        assert Path(path).read_text() == "mine"
    assert not Path("new.html").exists()
    assert "no dkm result" in solo("report iris.csv", status=2).stderr


def test_the_sample_has_the_rows_and_labels_of_the_fit(solo):
    rows = np.random.default_rng(0).normal(size=(20_000, 4))
    rows[::7, 0] = np.nan
    np.save("first.npy", rows[:500])
    np.save("second.npy", rows[500:])
    solo("fit first.npy second.npy -k 3 -o run.h5")
    stored = result.read("run.h5")
    sample = Sample.of(load(["first.npy", "second.npy"], Selection(), Comm(), None, 1), stored, Comm(), 1)
    assert 5000 < len(sample.labels) <= 6000
    np.testing.assert_array_equal(sample.values, rows[sample.numbers])
    np.testing.assert_array_equal(sample.labels, stored.fit.labels[sample.numbers])
    assert Sample.of(load(["first.npy"], Selection(), Comm(), None, 1), stored, Comm(), 1).numbers is None

    with h5py.File("run.h5") as file:
        expected = [np.bincount(part[part >= 0]) for part in np.split(file["labels"][:], [500])]
    np.testing.assert_array_equal(result.sizes_by_input("run.h5", stored.inputs.ranges, 3), expected)

    # Three centres lie in a plane, so the picture keeps their distances, and each row's nearest centre.
    plane = Scene(stored, stored.feature_names, None, sample).plane
    seen = np.linalg.norm(plane.rows[:, None] - plane.centres, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(seen, sample.labels)


def test_rows_of_sites_travel_only_if_allowed(solo, dkm):
    solo("shard iris.csv --sites 2 -o sites")
    dkm("fit", "sites/site{rank}.h5", "-k", 3, "-n", 2, "-o", "run{rank}.h5")
    line = "report run{rank}.h5 sites/site{rank}.h5"
    assert "--share-rows" in dkm(*line.split(), "-n", 2, status=2).stderr
    dkm(*line.split(), "-n", 2, "--share-rows", "-o", "ranks.html")
    solo(line)
    assert "site 1: 75 rows" in Page().texts["text"]
    assert Path("report.html").read_text() == Path("ranks.html").read_text()
