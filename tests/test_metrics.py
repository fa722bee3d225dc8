import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from dkm import metrics
from dkm.comm import Comm
from dkm.errors import InputError


def measure(classes, labels):
    classes, labels = np.array(classes, np.int32), np.array(labels, np.int32)
    return metrics.against_classes(metrics.contingency([(classes, labels)], 6, 5, Comm()))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1, max_size=40))
def test_measures_equal_scikit_learn_and_their_definitions(rows):
    classes, labels = zip(*rows, strict=True)
    both, a, b, n = Counter(rows), Counter(classes), Counter(labels), len(rows)
    expected = {
        "rand": reference.rand_score(classes, labels),
        "adjusted_rand": reference.adjusted_rand_score(classes, labels),
        "nmi": reference.normalized_mutual_info_score(classes, labels),
        "f_measure": sum(a[i] / n * max(2 * both[i, j] / (a[i] + b[j]) for j in b) for i in a),
        "entropy": -sum(count / n * math.log2(count / b[j]) for (_, j), count in both.items()),
    }
    assert measure(classes, labels) == pytest.approx(expected, abs=1e-12)


def test_rows_of_unknown_class_are_left_out():
    assert measure([0, 0, 1, -1, -1], [0, 1, 1, 4, 0]) == measure([0, 0, 1], [0, 1, 1])
    assert measure([-1, -1], [0, 1]) == {}


def test_ten_billion_rows_do_not_overflow():
    found = metrics.against_classes(np.array([[4, 1], [1, 4]]) * 10**9)
    assert found["rand"] == pytest.approx(0.68)
    assert found["adjusted_rand"] == pytest.approx(0.36)


def test_a_class_a_row_is_refused():
    with pytest.raises(InputError, match="--id-column"):
        metrics.check_table_size(10**7, 100)
