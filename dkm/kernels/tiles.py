"""The inner loop of both screens: integer dot products of a tile of rows with a panel of centres.

A tile is (word, row) and a panel is (word, centre). A word packs two int16 or four int8 features.
"""

from dkm.kernels.build import Ints, Ints2, inline
from dkm.kernels.lanes import NATIVE, Vector, dot, load, splat, transpose

# The sums of a panel must fit the registers: 8 x 2 of 32 with AVX-512, 8 x 1 of 16 with AVX2.
TILE = 32 if NATIVE == 16 else 8
PANEL = 8


Sums = tuple[Vector, ...]  # for each centre of a panel, a lane for each row of a tile


@inline
def begin(starts: Ints, c: int) -> Sums:
    return (
        splat(starts[c], TILE),
        splat(starts[c + 1], TILE),
        splat(starts[c + 2], TILE),
        splat(starts[c + 3], TILE),
        splat(starts[c + 4], TILE),
        splat(starts[c + 5], TILE),
        splat(starts[c + 6], TILE),
        splat(starts[c + 7], TILE),
    )


@inline
def add_word(s: Sums, tile: Ints2, panel: Ints2, w: int, in_bytes: bool) -> Sums:
    x, c = load(tile, (w, 0), TILE), panel[w]
    return (
        dot(s[0], x, c[0], in_bytes),
        dot(s[1], x, c[1], in_bytes),
        dot(s[2], x, c[2], in_bytes),
        dot(s[3], x, c[3], in_bytes),
        dot(s[4], x, c[4], in_bytes),
        dot(s[5], x, c[5], in_bytes),
        dot(s[6], x, c[6], in_bytes),
        dot(s[7], x, c[7], in_bytes),
    )


@inline
def gather_tile(codes: Ints2, which: Ints, first: int, words: int, tile: Ints2) -> None:
    """Make a tile of the rows codes[which[first]], codes[which[first + 1]], ..."""
    for lane in range(0, TILE, NATIVE):
        for w in range(0, words, NATIVE):
            transpose(codes, which, first + lane, w, tile, lane)
