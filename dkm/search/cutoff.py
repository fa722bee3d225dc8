"""The least value that at most a share of all weight exceeds, found exactly by narrowing histograms."""

import math
import struct
from functools import reduce

import numpy as np

from dkm.kernels import team
from dkm.kernels.trimming import Axis, Sketch, fill_bins
from dkm.passes.exact import digit_bits
from dkm.passes.local import NO_LABELS, LocalPoints
from dkm.passes.points import Points

INFINITE = 0x7FF << 52  # the greatest code
_MOST_BINS = 2048
_RUN = 4096  # rows that a thread claims at a time
_NEAR = 1 << 48  # codes; a sixteenth of an octave
_SAMPLE = 4096  # keys
_FEW = 1 << 65  # over the count of rows: a range of codes that holds so few that all may be measured


def part(sketch: Sketch, span: slice) -> Sketch:
    if span.stop - span.start == len(sketch.keys):
        return sketch
    return Sketch(sketch.keys[span], sketch.labels[span], sketch.centres, sketch.blur)


def rooms(local: LocalPoints, cycles: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Scratch for the threads of a job that takes about this many cycles a row."""
    run = min(_RUN, team.round_up(local.rows // 32 + 1, 256))  # what a run has found narrows the next ones
    threads = team.worth(local.threads, local.rows * cycles)
    return [(local.room(), np.empty(run, np.int32)) for _ in range(threads)]


def blurred(low: int, high: int, blur: float) -> tuple[int, int]:
    """Of squares with these codes, the range of the keys' codes; and the other way round."""
    near, far = map(math.sqrt, struct.unpack("2d", struct.pack("2q", low, high)))
    near, far = max(near * (1 - 1e-5) - blur - 1e-150, 0), far * (1 + 1e-5) + blur + 1e-150
    return struct.unpack("2q", struct.pack("2d", near * near, far * far))


class Cutoff:
    """Every method is collective."""

    def __init__(self, points: Points, share: float) -> None:
        self._points, self._share = points, share
        self._unit = math.ldexp(1, digit_bits(points.count) - math.frexp(points.weight_range[1])[1])
        self._lightest = int(points.weight_range[0] * self._unit)
        self._rooms = rooms(points.local, 2)
        self._bins = min(points.count // 16 + 64, _MOST_BINS)  # more would take longer than few rows do
        self._allowed: int | None = None
        self._range: tuple[int, int] | None = 0, INFINITE  # the first histogram must hold all weight
        self._last = 0

    def of_keys(self, keys: np.ndarray) -> int:
        return self._close_in(Sketch(keys, NO_LABELS, np.empty((0, 0)), 0.0), 0, INFINITE, 0, False)[0] >> 32

    def of_squares(self, sketch: Sketch) -> int:
        """As a code. The sketch's blur must be the greatest of all ranks."""
        guess = self._range or self._range_in_sample(sketch.keys)
        rough = self._close_in(sketch, *guess, max(_FEW // self._points.count, 1 << 32), False)
        low, _ = self._close_in(sketch, *blurred(*rough, sketch.blur), 0, True)
        # The cutoff moves less and less. Once it moves little, its last place is the better guess.
        near, self._last = _NEAR + abs(low - self._last), low
        self._range = (max(low - near, 0), min(low + near, INFINITE)) if near < 3 * _NEAR else None
        return low

    def _range_in_sample(self, keys: np.ndarray) -> tuple[int, int]:
        """The cutoff of all ranks lies among their own. Weights can make the guess wrong."""
        sample, ends = np.sort(keys[:: max(len(keys) // _SAMPLE, 7)]), [-(INFINITE >> 32), 0]
        if count := len(sample):
            place, chance = int(count * (1 - self._share)), int(2.5 * (count * self._share) ** 0.5) + 1
            ends = [-sample[max(place - chance, 0)], sample[min(place + chance, count - 1)]]
        low, high = self._points.comm.max(np.array(ends, np.int64)).tolist()
        return -low << 32, min(high + 1 << 32, INFINITE)

    def _close_in(self, sketch: Sketch, low: int, high: int, width: int, exact: bool) -> tuple[int, int]:
        """Narrow a guessed range down to this width. After the first step it only shrinks, so this ends."""
        known = 0, INFINITE
        while high - low > width:
            low, high = self._narrow(sketch, low, high, exact)
            low, high = known = max(low, known[0]), min(high, known[1])
        return low, high

    def _narrow(self, sketch: Sketch, low: int, high: int, exact: bool) -> tuple[int, int]:
        """A smaller range that holds the cutoff, or if this does not, all codes on the side that does."""
        comm, doubt = self._points.comm, blurred(low, high, sketch.blur) if exact else (low, high)
        axis = Axis(low, high, ((high - low) // self._bins).bit_length(), exact, self._unit)
        workers = [(np.zeros((self._bins + 1, 3), np.int64), *room) for room in self._rooms]
        for span, rows in self._points.local.blocks():
            team.run(fill_bins, (rows, part(sketch, span), doubt[0] >> 32, doubt[1] >> 32, axis), workers)
        beyond = comm.sum(reduce(np.add, (worker[0][:, 0] for worker in workers))).cumsum()
        if self._allowed is None:  # a share of 0.29 is a shade less in binary, but of 100 rows it means 29
            self._allowed = int(int(beyond[-1]) * self._share * (1 + 1e-15))
        place = int(beyond.searchsorted(self._allowed, "right"))
        if not 0 < place < len(beyond):
            return (0, low - 1) if place else (high + 1, INFINITE)
        down, up = comm.max(reduce(np.maximum, (worker[0][place, 1:] for worker in workers))).tolist()
        least, greatest, (above, through) = high - down, low + up, beyond[place - 1 : place + 1].tolist()
        # Even a bin of several rows settles it, if the cutoff falls on its first or its last.
        if through - self._allowed <= self._lightest:
            return least, least
        return greatest if self._allowed - above < self._lightest else least, greatest
