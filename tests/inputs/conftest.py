from types import SimpleNamespace

import numpy as np
import pytest

from dkm.comm import Comm
from dkm.io.load import load
from dkm.io.table import Selection


@pytest.fixture(scope="session")
def read():
    """`read(path, ..., class_column="y")` loads on one rank, and gathers what the table yields."""

    def read(*paths, memory=1 << 30, **selection):
        table = load([str(path) for path in paths], Selection(**selection), Comm(), memory, 2)
        blocks = [(b.values.copy(), b.weights is not None and b.weights.copy()) for b in table.shard.blocks()]
        walk = list(table.row_blocks())
        return SimpleNamespace(
            **vars(table),
            values=np.concatenate([values for values, _ in blocks]),
            weights=np.hstack([weights for _, weights in blocks]),
            usable=np.concatenate([block.usable for block in walk]),
            ids=table.id_name and [name for block in walk for name in block.ids],
        )

    return read


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
