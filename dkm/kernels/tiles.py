"""The layouts that both screens multiply: a tile is (word, row), and a panel is (word, centre).

A word packs two int16 or four int8 features.
"""

from dkm.kernels.build import Ints, Ints2, inline
from dkm.kernels.lanes import NATIVE, transpose

PANEL = 8
# The sums of a tile's rows with a few centres stay in registers, and take half: 16 with AVX-512, 8 with AVX2.
SUMS = NATIVE * NATIVE


@inline
def gather_tile(codes: Ints2, which: Ints, first: int, words: int, tile: Ints2) -> None:
    """Make a tile of the rows codes[which[first]], codes[which[first + 1]], ..."""
    for lane in range(0, tile.shape[1], NATIVE):
        for w in range(0, words, NATIVE):
            transpose(codes, which, first + lane, w, tile, lane)
