"""Tables among rows of cells, as text files and workbooks hold them: titles, header, units, data, totals."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dkm.errors import InputError
from dkm.io.readers import cells
from dkm.io.readers.cells import Cell, Spelling, is_missing, is_number, is_word
from dkm.io.readers.source import Column, Extras, Request

SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 20_000
_BODY_ROWS = 30
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum(me|a)?|gesamt|average|mean|avg", re.IGNORECASE)
_DATE_NAME = re.compile(r"(.*[ _])?(date|datum|datetime)([ _].*)?", re.IGNORECASE)
_DATE_SERIALS = (20_000, 80_000)  # a spreadsheet's day numbers for 1954 to 2119


class Row(NamedTuple):
    line: int
    cells: list[Cell]


@dataclass(frozen=True)
class Layout:
    path: str
    word: str  # for a place in the file: "line" or "row"
    names: tuple[str, ...]
    spellings: tuple[Spelling, ...]
    first_line: int  # of the data
    notes: tuple[str, ...] = ()

    def read(self, rows: Sequence[Row], request: Request, out: np.ndarray) -> Extras:
        width = len(self.names)
        for line, row in rows:
            if len(row) < width or (len(row) > width and _filled(row[width:])):
                raise InputError(
                    f"{self.path}, {self.word} {line}: {len(row)} fields where the table has {width}; "
                    "is the file cut short, or a separator missing or unquoted?"
                )
        columns = _transposed(rows, width)
        for feature, column in enumerate(request.features):
            out[:, feature] = self._numbers(rows, column, columns[column])
        weight, *texts = request[1:]
        weights = None if weight is None else np.array(self._numbers(rows, weight, columns[weight]))
        return Extras(weights, *(None if at is None else np.array(columns[at], object) for at in texts))

    def _numbers(self, rows: Sequence[Row], column: int, values: Sequence[Cell]) -> list[float]:
        try:
            return cells.numbers(values, self.spellings[column])
        except ValueError:
            for row, cell in zip(rows, values, strict=True):
                try:
                    cells.number(cell, self.spellings[column])
                except ValueError as fault:
                    name = f"{column + 1} ({self.names[column]})" if self.names[column] else column + 1
                    place = f"{self.path}, {self.word} {row.line}, column {name}"
                    raise InputError(f"{place}: {str(cell)[:60]!r} {fault}") from None
            raise

    def columns(self, rows: Sequence[Row]) -> tuple[Column, ...]:
        """What the data rows say about each column."""
        width = len(self.names)
        sample = _sample(rows, width)
        found = []
        for at, values in enumerate(_transposed(sample, width)):
            if all(map(is_missing, values)):
                values = [row.cells[at] for row in rows if at < len(row.cells)]
            found.append(self.column(at, values))
        return tuple(found)

    def column(self, at: int, values: Sequence[Cell]) -> Column:
        name, spelling = self.names[at], self.spellings[at]
        if (plain := cells.plain_numbers(values)) and not _DATE_NAME.fullmatch(name):
            return Column(name, np.dtype(np.float64), len(plain) - sum(map(math.isnan, plain)), 0)
        # Words count once each, so that a marker such as "unknown" cannot outvote the numbers around it.
        words = {cell for cell in set(values) if is_word(cell)}
        numbers = [cell for cell in values if cell not in words and not is_missing(cell)]
        low, high = _DATE_SERIALS
        if _DATE_NAME.fullmatch(name) and all(low < _value(cell, spelling) < high for cell in numbers):
            words, numbers = words | set(numbers), []
        return Column(name, np.dtype(np.float64), len(numbers), len(words), spelling.unit)

    def footer(self, rows: Sequence[Row], whole: bool) -> int:
        """How many of the last rows are totals or remarks. `whole`: these are all the data rows."""
        end = len(rows)
        while end > 1 and len(rows) - end < 10:
            if not (
                self._is_remark(rows, end - 1) or self._is_summary(rows[: end - 1], rows[end - 1], whole)
            ):
                break
            end -= 1
        return len(rows) - end

    def footer_note(self, row: Row) -> str:
        return f"{self.path}: the totals or remarks from {self.word} {row.line} on are not data"

    def _is_remark(self, rows: Sequence[Row], at: int) -> bool:
        """Lone words, below an empty line: without that they may be the stump of a row."""
        while at > 0 and len(self.names) > 1 and _is_lone_text(rows[at]):
            if rows[at].line > rows[at - 1].line + 1:
                return not any(map(_is_lone_text, rows[max(at - 5, 0) : at]))
            at -= 1
        return False

    def _is_summary(self, above: Sequence[Row], row: Row, whole: bool) -> bool:
        if not _is_summary_label(row):
            return False
        data = [other for other in above if not _is_summary_label(other)]
        if len(above) - len(data) > 2 or not whole:
            return len(above) - len(data) <= 2
        for at, spelling in enumerate(self.spellings[: len(row.cells)]):  # "Total" may also be a firm's name
            values = [_value(other.cells[at], spelling) for other in data if at < len(other.cells)]
            values = [value for value in values if math.isfinite(value)]
            targets = (sum(values), sum(values) / len(values)) if values else ()
            if any(math.isclose(_value(row.cells[at], spelling), total, rel_tol=2e-3) for total in targets):
                return True
        return False


def find_layout(path: str, word: str, rows: Sequence[Row], separator: str = "") -> Layout:
    """The table in a file's first rows, none of which is blank."""
    body = last_with_numbers(rows) or rows[-_BODY_ROWS:]
    width = usual_width(body)
    typical = _transposed([row for row in body if len(row.cells) == width], width)
    numeric = [at for at, values in enumerate(typical) if _count(is_number, values) > _count(is_word, values)]
    used = sum(map(bool, map(_filled, typical)))

    def tally(row: Row) -> tuple[int, int]:
        values = [row.cells[at] for at in numeric if at < len(row.cells)]
        return _count(is_number, values), _count(is_word, values)

    def is_record(row: Row) -> bool:
        numbers, words = tally(row)
        return numbers > 0 and not words and len(row.cells) >= width and 2 * _filled(row.cells) > used

    def is_heading(row: Row) -> bool:
        numbers, words = tally(row)
        fits = width - 1 <= len(row.cells) and (separator != " " or len(row.cells) <= width)
        title = used > 1 and _is_lone_text(row)
        return fits and words > numbers and 2 * _filled(row.cells) >= used and not title

    first = next((at for at, row in enumerate(rows) if is_record(row)), len(rows))
    headings = [at for at in range(first) if is_heading(rows[at]) and not _is_units(rows[at])]
    headings = headings or [at for at in range(first) if is_heading(rows[at])]
    # Titles, and the names of groups of columns, have fewer different cells than the header has.
    header = max(headings, key=lambda at: (_variety(rows[at]), at * (used < 2)), default=None)
    notes = []
    if header is not None:
        start = header + 1
        if start < len(rows) and _is_units(rows[start]):
            notes.append(f"{path}: {word} {rows[start].line} holds units, not data")
            start += 1
    else:
        titles = (at for at, row in enumerate(rows[:first]) if not _is_title(row, width, numeric))
        start = next(titles, first)
        if start < len(rows) and _is_numbered_header(rows[start], rows[start + 1 :], numeric):
            notes.append(f"{path}: the numbers in {word} {rows[start].line} are taken as column names")
            header, start = start, start + 1
        elif not numeric:
            header, start = 0, 1

    data = _sample(rows[start:], width)
    names = [] if header is None else [" ".join(cells.label(cell).split()) for cell in rows[header].cells]
    while width > 1 and not any(names[width - 1 :]) and not any(_filled(r.cells[width - 1 :]) for r in data):
        width -= 1  # a separator at the end of each row
    while len(names) > width and not names[-1]:
        names.pop()
    names = [""] * (width - len(names)) + names  # R leaves the column of row names out of the header
    spellings = cells.spellings(_transposed(data, len(names)), separator)
    first_line = rows[start].line if start < len(rows) else rows[-1].line + 1
    return Layout(path, word, tuple(names), tuple(spellings), first_line, tuple(notes))


def last_with_numbers(rows: Sequence[Row]) -> list[Row]:
    """The rows that are most surely data."""
    lower = rows[len(rows) // 2 :][-_BODY_ROWS:]
    return [row for row in lower if any(map(is_number, row.cells))] or [
        row for row in rows if any(map(is_number, row.cells))
    ][-_BODY_ROWS:]


def is_blank(values: Sequence[Cell]) -> bool:
    return all(isinstance(cell, str) and not cell.strip(" \t") for cell in values)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _sample(rows: Sequence[Row], width: int) -> Sequence[Row]:
    return rows[: min(SAMPLE_ROWS, max(_BODY_ROWS, _SAMPLE_CELLS // width))]


def _transposed(rows: Sequence[Row], width: int) -> list[Sequence[Cell]]:
    padded = (row if len(row) == width else (row + [""] * width)[:width] for _, row in rows)
    return list(zip(*padded, strict=True)) or [()] * width


def _count(test: Callable[[Cell], bool], values: Sequence[Cell]) -> int:
    return sum(map(test, values))


def _filled(values: Sequence[Cell]) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in values)


def _variety(row: Row) -> int:
    return len({cells.label(cell) for cell in row.cells} - {""})


def _value(cell: Cell, spelling: Spelling) -> float:
    try:
        return cells.number(cell, spelling)
    except ValueError:
        return math.nan


def _is_lone_text(row: Row) -> bool:
    return _filled(row.cells) == 1 and any(map(is_word, row.cells[:1]))


def _is_title(row: Row, width: int, numeric: list[int]) -> bool:
    """Above a table without a header. A row of mostly numbers is data, however damaged."""
    numbers, words = _count(is_number, row.cells), _count(is_word, row.cells)
    if len(row.cells) == width and any(at in numeric and is_number(row.cells[at]) for at in range(width)):
        return False
    return words > 0 and words >= numbers and (len(row.cells) != width or _is_lone_text(row))


def _is_summary_label(row: Row) -> bool:
    first = next((text for cell in row.cells if (text := cells.label(cell))), "")
    return bool(_SUMMARY.fullmatch(first.rstrip(": ")))


def _is_units(row: Row) -> bool:
    texts = [cells.label(cell).replace("\N{MICRO SIGN}", "μ") for cell in row.cells if not is_missing(cell)]
    units = sum(bool(cells.UNIT.fullmatch(text)) or text[0] + text[-1] in ("[]", "()") for text in texts)
    return 2 * units >= len(texts) > 0 and not any(map(is_number, texts))


def _is_numbered_header(row: Row, below: Sequence[Row], numeric: list[int]) -> bool:
    """Years, wavelengths or pandas' 0, 1, 2: evenly spaced, and unlike the numbers below them."""
    places = [at for at in numeric if at < len(row.cells) and is_number(row.cells[at])]
    names = [_value(row.cells[at], cells.POINT) for at in places]
    steps = {round(after - before, 6) for before, after in pairwise(names)}
    if len(steps) != 1 or not min(steps) > 0 or len(below) < 3:
        return False
    body = [other.cells[at] for other in below[:_BODY_ROWS] for at in places if at < len(other.cells)]
    if names[:2] == [0, 1] and all(cells.label(row.cells[at]).isdigit() for at in places):
        if row.cells[0] == "" and all(_filled(other.cells[:1]) for other in below):
            return True
        whole = (cell.strip(" -").isdigit() if isinstance(cell, str) else cell.is_integer() for cell in body)
        return not any(whole)
    values = [_value(cell, cells.POINT) for cell in body]
    if 1900 <= names[0] <= names[-1] <= 2100 and steps <= {1, 5, 10}:
        return 4 * sum(1800 <= value <= 2200 for value in values) < len(values)
    return len(names) > 3 and names[0] >= 100 and not any(value > names[0] / 2 for value in values)
