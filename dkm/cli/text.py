"""Numbers, lists and tables as a person reads them."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from unicodedata import east_asian_width

# A rank's streams are never a terminal, so the process that starts the ranks tells them of it.
TERMINAL_WIDTH = "DKM_TERMINAL_WIDTH"


def note_terminal() -> None:
    if sys.stderr.isatty():
        os.environ[TERMINAL_WIDTH] = str(shutil.get_terminal_size().columns)


def width() -> int:
    return int(os.environ.get(TERMINAL_WIDTH, 120))


def plain(words: str) -> str:
    """A name from a user's file, with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in words)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 8) -> str:
    if len(items) <= most + 1:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most:,} more"


def size(count: float) -> str:
    power = min((len(f"{count:.0f}") - 1) // 3, 4)
    return f"{count / 1000**power:.{1 if power else 0}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{name:<11}{plain(fact)}" for name, fact in pairs)


def table(columns: Sequence[Sequence[str]]) -> str:
    """Columns, each headed by its first cell, aligned to the right."""
    aligned = [_aligned([plain(cell) for cell in column]) for column in columns]
    return "\n".join("  ".join(row) for row in zip(*aligned, strict=True))


def _aligned(cells: list[str]) -> list[str]:
    widths = [sum(1 + (east_asian_width(letter) in "WF") for letter in cell) for cell in cells]
    widest = max(widths)
    return [" " * (widest - width) + cell for cell, width in zip(cells, widths, strict=True)]


def next_fit(inputs: str, *words: object, ranks: int | None) -> str:
    inputs = f"./{inputs}" if inputs.startswith("-") else inputs
    command = ["dkm", "fit", inputs, *map(str, words), *(("-n", str(ranks)) if ranks else ())]
    return facts([("Next", shlex.join(command))])


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"dkm: warning: {plain(note)}", file=sys.stderr)
