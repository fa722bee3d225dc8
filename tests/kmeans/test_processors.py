"""A LAN of unlike PCs must agree to the bit."""

import platform

import pytest

from dkm.kernels.build import FEATURES

SCRIPT = """
import hashlib, dkm, numpy as np
from dkm.kernels.lanes import NATIVE, HAS_BYTE_DOT
print(NATIVE, HAS_BYTE_DOT)
for count, features, k, options in [
    (40_000, 3, 7, {"normalize": "zscore"}),
    (3000, 19, 20, {"metric": "cosine"}),
    (1500, 220, 45, {"init": "k-means++"}),
    (2000, 5, 4, {"algorithm": "genlin"}),
    (30_001, 5, 6, {}),
    (9001, 101, 2, {}),
    (4000, 200, 150, {"init": "random"}),
    (60_000, 2, 3000, {"init": "random", "max_iter": 3}),
]:
    random = np.random.default_rng(0)
    rows = (random.integers(-999, 999, (count, features)) / random.integers(1, 9, (count, 1))).astype("f4")
    weights = 1 + np.arange(count) % 3 / 7 if options else None
    model = dkm.KMeans(k, **options).fit(rows, sample_weight=weights)
    again = np.r_[model.predict(rows), model.predict(np.asfortranarray(rows))]
    content = model.cluster_centers_.tobytes() + model.labels_.tobytes() + again.tobytes()
    print(model.inertia_.hex(), hashlib.sha256(content).hexdigest())
"""
BUILDS = [{"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}]
if platform.machine() == "x86_64" and {"avx2", "fma"} <= FEATURES:
    BUILDS.append({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"})
if "avxvnni" in FEATURES:
    BUILDS.append({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+avxvnni"})


@pytest.mark.timeout(600)
def test_every_build_gives_the_same_bits(dkm):
    started = [dkm.start(program=("-c", SCRIPT), env=build) for build in [{}, *BUILDS]]
    native, *others = (dkm.finish(process, timeout=500).stdout.splitlines() for process in started)
    assert others[0][0] == "8 False"
    assert len(native) == 9
    for other in others:
        assert other[1:] == native[1:]
