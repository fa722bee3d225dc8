import dataclasses

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dkm.errors import InputError
from dkm.io import result, rows
from dkm.io.table import RowBlock
from dkm.model import Fit, Model
from dkm.normalize import Normalization
from dkm.params import Params


class LazyRows:
    """Offers no more than a method's per-row values have to."""

    dtype, shape = np.dtype("f4"), (3, 2)

    def __getitem__(self, span):
        return np.arange(6, dtype="f4").reshape(3, 2)[span]


@pytest.fixture
def made():
    centres = np.array([[1.0, 2.0], [3.0, 4.0]])
    arrays = {field.name: np.arange(2.0) + n for n, field in enumerate(dataclasses.fields(Normalization))}
    model = Model(
        Params(2, init=centres + 1, tol=0.5, seed=2**64 - 1), Normalization(**arrays), -centres, centres
    )
    fit = Fit(
        model=model,
        labels=np.array([0, 1, 0], np.int32),
        sizes=np.array([2, 1]),
        errors=np.array([0.25, 0.0]),
        inertia=0.25,
        iterations=4,
        converged=True,
        history=np.array([1.0, 0.0]),
        notes=("größer",),
        per_row={"outliers": np.array([False, True, False]), "memberships": LazyRows()[:]},
        extras={"medoid_rows": np.array([2, 1]), "cost": np.array(1.5)},
    )
    return result.Result(fit, ("a/b", "高さ"))


def test_every_field_comes_back(made, tmp_path):
    lazy = dataclasses.replace(made.fit, per_row=made.fit.per_row | {"memberships": LazyRows()})
    result.save(dataclasses.replace(made, fit=lazy), tmp_path / "run.h5")
    back = result.read(tmp_path / "run.h5")
    np.testing.assert_equal(dataclasses.asdict(back), dataclasses.asdict(made))
    assert back.fit.converged is True


def test_h5py_alone_reads_the_promised_items(made, tmp_path):
    result.save(made, tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5") as file:
        assert [file[name].dtype for name in ("centers", "labels", "sizes")] == ["f8", "i4", "i8"]
        assert file["outliers"][:].tolist() == [False, True, False]
        assert (file.attrs["format_version"], file.attrs["inertia"]) == (1, 0.25)


def test_a_result_that_is_open_elsewhere_can_be_read_and_replaced(made, tmp_path):
    result.save(made, tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5") as earlier:
        result.save(dataclasses.replace(result.read(tmp_path / "run.h5"), features=()), tmp_path / "run.h5")
        assert len(earlier["features"]) == 2
    assert result.read(tmp_path / "run.h5").features == ()


def test_only_a_result_is_replaced(made, tmp_path):
    result.save(made, tmp_path / "run.h5")
    result.save(dataclasses.replace(made, features=("x", "y")), tmp_path / "run.h5")
    assert result.read(tmp_path / "run.h5").features == ("x", "y")
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["centers"] = [1, 2]
    before = (tmp_path / "data.h5").read_bytes()
    with pytest.raises(InputError, match="no dkm result"):
        result.save(made, tmp_path / "data.h5")
    assert (tmp_path / "data.h5").read_bytes() == before


def test_a_newer_format_and_a_damaged_file_are_explained(made, tmp_path):
    path = tmp_path / "run.h5"
    result.save(made, path)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="newer dkm"):
        result.read(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="damaged"):
        result.read(path)


@given(st.lists(st.lists(st.booleans(), max_size=9), max_size=5))
def test_skipped_rows_keep_their_place(masks):
    walk, used = [], 0
    for mask in masks:
        walk.append(RowBlock(0, slice(used, used + sum(mask)), np.array(mask, bool), None))
        used += sum(mask)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "BLOCK_BYTES", 16)
        blocks = list(rows.in_input_order({"labels": np.arange(used)}, iter(walk)))
    numbers = iter(range(used))
    expected = [next(numbers) if usable else -1 for mask in masks for usable in mask]
    assert [label for block in blocks for label in block["labels"]] == expected
    assert all(len(block["labels"]) <= 2 for block in blocks)
