"""The look that all plots share."""

from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb, to_rgb

INK, MUTED, LINE, ACCENT, MARK = "#1f2933", "#66717e", "#e3e7ec", "#3366b0", "#d1495b"
WIDTH = 10.4  # inches, for the page's full column

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a column may be called $x$
    "svg.fonttype": "none",  # text stays text, in the browser's fonts, which know more scripts
    "svg.hashsalt": "dkm",  # the same result gives the same page
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b8c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "grid.color": LINE,
    "grid.linewidth": 0.6,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}

_FIRST_COLOURS = "#3b76c0 #ee8a2b #3a9e72 #d1495b #8a6bc1 #36aec4 #c9a516 #d975b5 #8c6249 #7d8b99"


def colours(k: int) -> np.ndarray:
    """A colour a cluster. After the first ten, each hue lies a golden angle from the last."""
    later = np.arange(k)
    hsv = np.column_stack([later * 0.381966 % 1, 0.5 + 0.15 * (later % 3), 0.88 - 0.11 * (later % 4)])
    return np.vstack([[to_rgb(colour) for colour in _FIRST_COLOURS.split()], hsv_to_rgb(hsv)])[:k]


def short(name: str, most: int = 30) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"
