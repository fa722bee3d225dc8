"""The inner loop of both screens: integer dot products of a tile of rows with a panel of centres.

A tile is (word, row) and a panel is (word, centre). A word packs two int16 or four int8 features.
"""

from dkm.kernels.build import Ints, Ints2, Ints3, inline
from dkm.kernels.lanes import NATIVE, Vector, dot, load, splat, transpose

# The sums of a panel must fit the registers: 8 x 2 of 32 with AVX-512, 8 x 1 of 16 with AVX2.
TILE = 32 if NATIVE == 16 else 8
PANEL = 8


@inline
def dots(tile: Ints2, panels: Ints3, panel: int, starts: Ints, in_bytes: bool) -> tuple[Vector, ...]:
    """For each centre of the panel: its start plus its dot product with every row of the tile."""
    c = panel * PANEL
    s0, s1 = splat(starts[c], TILE), splat(starts[c + 1], TILE)
    s2, s3 = splat(starts[c + 2], TILE), splat(starts[c + 3], TILE)
    s4, s5 = splat(starts[c + 4], TILE), splat(starts[c + 5], TILE)
    s6, s7 = splat(starts[c + 6], TILE), splat(starts[c + 7], TILE)
    words = panels[panel]
    for w in range(len(words)):
        x = load(tile, (w, 0), TILE)
        s0, s1 = dot(s0, x, words[w, 0], in_bytes), dot(s1, x, words[w, 1], in_bytes)
        s2, s3 = dot(s2, x, words[w, 2], in_bytes), dot(s3, x, words[w, 3], in_bytes)
        s4, s5 = dot(s4, x, words[w, 4], in_bytes), dot(s5, x, words[w, 5], in_bytes)
        s6, s7 = dot(s6, x, words[w, 6], in_bytes), dot(s7, x, words[w, 7], in_bytes)
    return s0, s1, s2, s3, s4, s5, s6, s7


@inline
def gather_tile(codes: Ints2, which: Ints, first: int, words: int, tile: Ints2) -> None:
    """Make a tile of the rows codes[which[first]], codes[which[first + 1]], ..."""
    for lane in range(0, TILE, NATIVE):
        for w in range(0, words, NATIVE):
            transpose(codes, which, first + lane, w, tile, lane)
