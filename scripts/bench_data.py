"""The data of the benchmarks: generated, or real and named with its source."""

import ast
import re
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.feature_extraction.image import extract_patches_2d

CACHE = Path(__file__).parents[1] / "build" / "bench"


class Workload(NamedTuple):
    name: str
    k: int
    make: Callable[[], np.ndarray]


def mixture(rows, features, k, dtype=np.float32, apart=1.0, decay=0.5, rotated=False):
    """k Gaussians whose centres spread `apart` times as wide as each. Feature i has the scale i^-decay."""
    random = np.random.default_rng(0)
    values = random.standard_normal((rows, features), np.float32)
    values += (apart * random.standard_normal((k, features), np.float32))[random.integers(k, size=rows)]
    values *= np.arange(1, features + 1, dtype=np.float32) ** -decay
    if rotated:
        values = values @ np.linalg.qr(random.standard_normal((features, features), np.float32))[0]
    return values.astype(dtype, copy=False)


def uniform(rows, features):
    return np.random.default_rng(0).random((rows, features), np.float32)


def student(rows, features, freedom):
    return np.random.default_rng(0).standard_t(freedom, (rows, features))


def lognormal(rows, features, sigma):
    return np.random.default_rng(0).lognormal(0, sigma, (rows, features))


def far_off(rows, features, share):
    """Gaussian noise, with a share of the rows moved by 1,000 in each feature."""
    random = np.random.default_rng(0)
    values = random.standard_normal((rows, features), np.float32)
    values[random.random(rows) < share] += 1000
    return values


def towns(rows, features):
    """300 clusters whose sizes follow Zipf's law, and whose widths differ a hundredfold."""
    random = np.random.default_rng(0)
    homes, widths = random.zipf(1.4, rows) % 300, 10 ** random.uniform(-2, 0, (300, 1))
    return 30 * random.normal(size=(300, features))[homes] + widths[homes] * random.normal(
        size=(rows, features)
    )


def words(rows, features):
    """Like tf-idf: a word's chance falls with its rank, and each row has length 1 or 0."""
    random = np.random.default_rng(0)
    values = random.random((rows, features)) * (
        random.random((rows, features)) < 3 / np.arange(4, features + 4)
    )
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)


def blobs(rows, features, k):
    return datasets.make_blobs(rows, features, centers=k, random_state=0)[0]


def pixels():
    """Of the two photographs that scikit-learn ships."""
    return np.concatenate([image.reshape(-1, 3) for image in datasets.load_sample_images().images])


def patches(count):
    images = datasets.load_sample_images().images
    parts = [extract_patches_2d(image, (8, 8), max_patches=count // 2, random_state=0) for image in images]
    return np.concatenate(parts).reshape(count, -1).astype(np.float32)


def embeddings(count=20_000):
    """all-MiniLM-L6-v2 on sentences from the docstrings of Python's library and of installed packages."""
    path = CACHE / f"embeddings-{count}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, _embed(_sentences(count)))
    return np.load(path)


def _sentences(count):
    found = {}
    for folder in (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")):
        for source in sorted(Path(folder).glob("[a-z]*.py")) + sorted(Path(folder).glob("s[ck]*/*/*.py")):
            for node in ast.walk(ast.parse(source.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    found |= dict.fromkeys(re.findall(r"[A-Z][A-Za-z ,'-]{25,150}\.", text))
    return sorted(list(found)[:count], key=len)


def _embed(sentences):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    sums = []
    for first in range(0, len(sentences), 64):
        batch = tokenizer.encode_batch(sentences[first : first + 64], padding=Padding())
        ids, mask = np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch])
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums.append((states * mask[..., None]).sum(axis=1))
    vectors = np.concatenate(sums)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def _mixture(rows, features, k, note="", **options):
    return Workload(f"mixture{note}", k, lambda: mixture(rows, features, k, **options))


FIVE = [
    _mixture(4_000_000, 3, 8),
    _mixture(2_000_000, 16, 64),
    _mixture(2_000_000, 16, 64, dtype=np.float64),
    _mixture(500_000, 128, 256),
    _mixture(100_000, 768, 1024),
]

SHAPES = [
    _mixture(150, 4, 3),
    _mixture(20_000, 10, 10),
    _mixture(5_000_000, 1, 5),
    _mixture(50_000_000, 2, 4),
    _mixture(3_000_000, 7, 2),
    _mixture(1_000_000, 33, 17),
    _mixture(300_000, 51, 100),
    _mixture(200_000, 301, 10),
    _mixture(20_000, 2000, 2),
    _mixture(100_000, 1000, 3),
    _mixture(20_000, 1999, 150),
    _mixture(250_000, 2, 6000),
    _mixture(50_000, 64, 10_000),
    _mixture(500_000, 128, 256, ", well apart", apart=2),
    _mixture(200_000, 256, 500, ", steep and rotated", decay=1.0, rotated=True),
    Workload("uniform noise", 100, lambda: uniform(1_000_000, 8)),
    Workload("uniform noise", 256, lambda: uniform(200_000, 100)),
    Workload("uniform noise", 30, lambda: uniform(100_000, 500)),
    Workload("uniform noise", 2, lambda: uniform(200_000, 768)),
    Workload("uniform noise", 512, lambda: uniform(50_000, 1000)),
    Workload("Student t, 2 degrees", 50, lambda: student(1_000_000, 10, 2)),
    Workload("Student t, 3 degrees", 13, lambda: student(32_000, 1535, 3).astype(np.float32)),
    Workload("Student t, 3 degrees", 64, lambda: student(60_000, 768, 3).astype(np.float32)),
    Workload("Student t, 2 degrees", 342, lambda: student(40_000, 947, 2).astype(np.float32)),
    Workload("Gaussian noise", 40, lambda: far_off(150_000, 256, 0)),
    Workload("five blobs", 400, lambda: blobs(60_000, 768, 5).astype(np.float32)),
    Workload("five blobs", 64, lambda: blobs(50_000, 768, 5).astype(np.float32)),
    Workload("two blobs", 6, lambda: blobs(100_000, 344, 2).astype(np.float32)),
    Workload("two blobs", 2, lambda: blobs(1_500_000, 89, 2).astype(np.float32)),
    Workload("six specks", 20, lambda: mixture(50_000, 768, 6, np.float64, apart=300, decay=0)),
    Workload("towns", 500, lambda: towns(1_000_000, 2)),
    Workload("towns", 5000, lambda: towns(200_000, 2)),
    Workload("towns", 400, lambda: towns(150_000, 37)),
    Workload("noise, 3% of it far off", 20, lambda: far_off(66_000, 640, 0.03)),
    Workload("log-normal", 200, lambda: lognormal(200_000, 64, 2)),
    Workload("integers", 32, lambda: (mixture(1_000_000, 20, 32) * 100).astype(np.int64)),
    Workload("Fortran order", 32, lambda: np.asfortranarray(mixture(1_000_000, 20, 32))),
    Workload("strided", 32, lambda: mixture(2_000_000, 40, 32)[::2, ::2]),
]

REAL = [
    Workload("pixels", 16, pixels),
    Workload("pixels", 256, pixels),
    Workload("8x8 patches", 64, lambda: patches(200_000)),
    Workload("8x8 patches", 512, lambda: patches(200_000)),
    Workload("sentence embeddings", 20, embeddings),
    Workload("sentence embeddings", 256, embeddings),
]

# name: (k, files, first and last feature counted from 1, lines before the data)
_UCI = {
    "iris": (3, ["iris.data"], 1, 4, 0),
    "iris_fisher": (3, ["bezdekIris.data"], 1, 4, 0),
    "australian": (2, ["australian.dat"], 1, 14, 0),
    "breast_cancer": (2, ["breast-cancer-wisconsin.data"], 2, 10, 0),
    "mammographic": (2, ["mammographic_masses.data"], 1, 5, 0),
    "pendigits": (10, ["pendigits.tra", "pendigits.tes"], 1, 16, 0),
    "satellite": (6, ["sat.trn", "sat.tst"], 1, 36, 0),
    "segmentation": (7, ["segmentation.data", "segmentation.test"], 2, 20, 5),
}
_SIPU = {"s1": 15, "s3": 15, "a3": 50, "unbalance": 8, "birch1": 100}


def uci(folder):
    """The complete rows of the sets in folder/uci."""

    def read(files, first, last, skipped):
        lines = [
            line for name in files for line in Path(folder, "uci", name).read_text().splitlines()[skipped:]
        ]
        complete = [line.replace(",", " ") for line in lines if "?" not in line]
        return np.loadtxt(complete, usecols=range(first - 1, last))

    return [Workload(name, k, lambda layout=layout: read(*layout)) for name, (k, *layout) in _UCI.items()]


def sipu(folder):
    """Fränti and Sieranoja's sets in folder/sipu."""
    paths = {name: Path(folder, "sipu", f"{name}.data.gz") for name in _SIPU}
    return [Workload(name, k, lambda name=name: np.loadtxt(paths[name])) for name, k in _SIPU.items()]
