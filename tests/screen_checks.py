"""Comparing a rank's labels and totals with brute force."""

import numpy as np
from kmeans_oracles import ordered_squares

from dkm.passes import assign, screens
from dkm.passes.level_screen import LevelScreen
from dkm.passes.local import pad

SCREENS = [screens.NoScreen, screens.GridScreen, screens.GroupScreen, LevelScreen]


def brute_force(rows, centres):
    return ordered_squares(pad(rows.astype(float))[:, None, :] - centres).argmin(axis=1)


def check_pass(assignment, points, rows, centres):
    """Relabel by these centres, and return the totals."""
    totals, labels = assignment.update(centres), assignment.labels
    np.testing.assert_array_equal(labels, brute_force(rows, centres))
    np.testing.assert_array_equal(totals, points.local.totals(points.ledger, labels, len(centres)))
    return totals


def check_some_steps(points, rows, start):
    centres = points.to_working(start)
    assignment = assign.Assignment(points.local, centres, points.ledger)
    for _ in range(4):
        centres = points.means(check_pass(assignment, points, rows, centres), centres)[0]
