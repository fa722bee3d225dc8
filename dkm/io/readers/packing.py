"""netCDF's conventions for stored numbers: values that mean "missing", a scale and an offset."""

from typing import NamedTuple

import h5py
import numpy as np


class Packing(NamedTuple):
    dtype: np.dtype  # once unpacked
    gaps: tuple[np.generic, ...]
    scale: float
    offset: float
    unsigned: bool

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        values = (stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored).astype(
            self.dtype
        )
        if (self.scale, self.offset) != (1, 0):
            values *= self.scale
            values += self.offset
        for gap in self.gaps:
            values[stored == gap] = np.nan
        return values


def packing_of(dataset: h5py.Dataset) -> Packing | None:
    """None if the numbers mean what they say."""
    attributes, stored = dataset.attrs, dataset.dtype
    if stored.kind not in "iuf":
        return None
    marks = [mark for name in ("_FillValue", "missing_value") for mark in np.ravel(attributes.get(name, ()))]
    # netCDF names its default fill in no attribute, and by convention has none for bytes.
    netcdf = "_NCProperties" in dataset.file.attrs or "DIMENSION_LIST" in attributes
    if netcdf and "_FillValue" not in attributes and stored.itemsize > 1 and dataset.fillvalue != 0:
        marks.append(dataset.fillvalue)
    numbers = [mark for mark in marks if isinstance(mark, np.number) and not np.isnan(mark)]
    gaps = tuple(stored.type(mark) if stored.kind == "f" else mark for mark in numbers)
    scale = float(np.ravel(attributes.get("scale_factor", 1))[0])
    offset = float(np.ravel(attributes.get("add_offset", 0))[0])
    unsigned = "true" in str(attributes.get("_Unsigned")).lower()
    if (scale, offset) != (1, 0):
        return Packing(np.dtype(np.float64), gaps, scale, offset, unsigned)
    return Packing(np.result_type(stored, np.float32), gaps, 1, 0, unsigned) if gaps or unsigned else None
