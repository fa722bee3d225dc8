"""Dividing a rank's rows into districts, where they form a few crowds that lie apart.

A district is the rows around one hub. They are rounded from their own middle, in much finer steps, and most
centres elsewhere can be ruled out for all of them at once. The last district holds the rows near no hub.
"""

from typing import NamedTuple

import numpy as np

from dkm.kernels import team
from dkm.kernels.boxes import SHORT
from dkm.kernels.homes import MOST_HUBS, Hubs, find_homes
from dkm.kernels.rows import Rows
from dkm.passes.grid_screen import scan_cycles
from dkm.passes.local import LocalPoints, Selection, distances_between, pad, squares_between

_SAMPLE, _FEWEST, _MOST_STRAYS = 256, 4, 24  # rows: in all, around a hub, and around none
_WIDTH = 1.2  # of a crowd, in usual distances between the sample's neighbours
_GAP = 3  # times as far as the farthest member, the nearest other point ends a crowd of any width
_CYCLES_A_DISTRICT = 300_000  # that each thread waits for the interpreter on a pass
_SCRATCH_BYTES = 1 << 20  # of a district's screen, for each thread


class Contenders(NamedTuple):
    """By district and centre."""

    now: np.ndarray  # it can be the nearest to a row there
    soon: np.ndarray  # it can, or might after a small move

    def are_few(self) -> bool:
        """Each takes room and time in each of its districts."""
        hubs, k = len(self.soon) - 1, self.soon.shape[1]
        return bool(self.soon[:-1].sum() <= min(0.75 * hubs, 3) * k)


class Districts:
    """Each row's district, and what is known of a district's rows whatever the centres."""

    def __init__(self, local: LocalPoints, rows: Rows, hubs: Hubs) -> None:
        self._threads, self.hubs, self.homes = local.threads, hubs, np.empty(len(rows.raw), np.int32)
        count, threads = len(hubs.points), team.worth(local.threads, len(self.homes) * hubs.points.size / 4)
        found = [
            (team.aligned(count, np.float64), np.full((count, count), np.inf), local.room())
            for _ in range(threads)
        ]
        team.run(find_homes, (rows, hubs, self.homes), found)
        self._radii = np.sqrt(np.max([own[0] for own in found], axis=0))[:, None]
        self._gaps = np.min([own[1] for own in found], axis=0)
        self._selections: dict[int, Selection] = {}
        self._apart = distances_between(hubs.points, hubs.points, 1) ** 2

    def selections(self, local: LocalPoints) -> dict[int, Selection]:
        """Of the districts that have rows. To keep `local` would make a cycle, and delay freeing the rows."""
        if not self._selections:
            local.spare_bytes -= len(self._radii) * local.threads * _SCRATCH_BYTES
            for home in range(len(self._radii) + 1):
                if len(rows := np.flatnonzero(self.homes == home)):
                    self._selections[home] = Selection(local, rows)
        return self._selections

    def contenders(self, centres: np.ndarray) -> Contenders:
        """With a district's hub as the origin, a its nearest centre, x one of its rows and g any hub,

        |x - c|^2 - |x - a|^2 = (|x - g|^2 - |x|^2) - |g|^2 + |c|^2 - |a|^2 - 2 x.(c - g - a).
        """
        ways, radii = distances_between(centres, self.hubs.points, self._threads).T, self._radii
        via, rest, nearest = ways.argmin(axis=0), ways.min(axis=0), ways.min(axis=1, keepdims=True)
        apart, everyone = self._apart[:, via], np.ones(len(centres), bool)
        with np.errstate(all="ignore"):
            lead = self._gaps[:, via] - apart + ways**2 - nearest**2 - 2 * radii * (rest + nearest)
            lead -= 1e-9 * (apart + ways**2 + radii**2) + 1e-300  # far more than all rounding
        return Contenders(*(np.vstack([~(lead > least), everyone]) for least in (0, radii**2 / 2)))


def divide(local: LocalPoints, centres: np.ndarray, cycles: float, passes: int) -> Districts | None:
    """If that repays itself within so many passes over a resident shard, which now take `cycles` each."""

    def pays(hubs: int, contenders: float) -> bool:
        divided = scan_cycles(local.rows, local.features, contenders)
        divided += hubs * (_CYCLES_A_DISTRICT + centres.size / 3) * local.threads
        rounding = 3 if local.rounded and not local.labels_once else 1
        making = local.rows * (local.width + 32) * (hubs / 3 + rounding)
        return (cycles - 1.5 * divided) * passes > making

    if local.features <= (SHORT if passes == 1 else 2):  # boxes deal with crowds sooner
        return None
    if cycles * passes < 150_000 * (local.width + 300):  # a look would add over a tenth
        return None
    if local.crowds is None and local.rows >= 4 * _SAMPLE and pays(2, 1):
        most = min(len(centres) // 32, MOST_HUBS) if local.labels_once else MOST_HUBS  # more cannot pay
        hubs = find_hubs(local.points(local.sample(_SAMPLE)), most)
        # Mostly other rows, as those that made a hub lie too near it.
        local.crowds = Districts(local, local.sample(_SAMPLE * 3 // 2), hubs) if hubs else False
    if not (sampled := local.crowds):
        return None
    foreseen = sampled.contenders(centres)
    if not (
        foreseen.are_few() and pays(len(sampled.hubs.points), foreseen.soon.sum(axis=1)[sampled.homes].mean())
    ):
        return None
    ((_, rows),), local.crowds = local.blocks(), False  # one try is enough
    districts = Districts(local, rows, sampled.hubs)
    return districts if districts.contenders(centres).are_few() else None


def _crowd_around_first(points: np.ndarray, width: float, largest: int) -> np.ndarray:
    """Which points belong to it: those before a wide gap, or else within the usual `width`."""
    distances = np.sqrt(squares_between(points, points[:1]))
    rising = np.sort(distances)[_FEWEST - 1 : largest]
    if len(gaps := np.flatnonzero(rising[1:] > _GAP * rising[:-1])):
        return distances <= rising[gaps[0]]
    near = distances <= width
    return near | (squares_between(points, points[near].mean(axis=0, keepdims=True)) <= width**2)


def find_hubs(points: np.ndarray, most: int = MOST_HUBS) -> Hubs | None:
    """The mean of up to `most` crowds. None if there is only one, or they leave out most points."""
    if not (np.abs(points) < 1e140).all():
        return None
    width = _WIDTH * np.median(distances_between(points[:9], points[9:], 1).min(axis=1))
    means: list[np.ndarray] = []
    limits, strays, count = [], 0, len(points)
    while len(points) and len(means) < most and strays <= _MOST_STRAYS:
        near = _crowd_around_first(points, width, count * 7 // 8)
        crowd, points = points[near], points[~near]
        if len(crowd) < _FEWEST:
            strays += len(crowd)
        else:
            means.append(crowd.mean(axis=0))
            limits.append(2 * np.max(np.sum((crowd - means[-1]) ** 2, axis=1)) + 1e-300)
        if (count - len(points)) * 1.5 * most < (len(means) - 1) * count:  # they are too small
            return None
    are_enough = len(means) > 1 and len(points) + strays < 0.6 * count
    return Hubs(pad(np.array(means)), np.array(limits)) if are_enough else None
