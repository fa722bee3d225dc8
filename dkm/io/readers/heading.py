"""Where a table starts among rows of cells: below titles, a header or none, and perhaps a row of units."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from dkm.io.readers import cells, grid
from dkm.io.readers.cells import Cell, is_missing, is_number, is_word
from dkm.io.readers.grid import Layout, Row, filled

_BODY_ROWS = 30


def find_layout(path: str, word: str, rows: Sequence[Row], separator: str = "") -> Layout:
    """The table in a file's first rows, none of which is blank."""
    body = _Body(rows)
    header, start, note = body.find_start(rows, titles_are_split=separator == " ")
    data, width = grid.sample(rows[start:], body.width), body.width
    names = [] if header is None else [" ".join(cells.label(cell).split()) for cell in rows[header].cells]
    while width > 1 and not any(names[width - 1 :]) and not any(filled(r.cells[width - 1 :]) for r in data):
        width -= 1  # a separator at the end of each row
    while len(names) > width and not names[-1]:
        names.pop()
    names = [""] * (width - len(names)) + names  # R leaves the column of row names out of the header
    spellings = cells.spellings(grid.transposed(data, len(names)), separator)
    first_line = rows[start].line if start < len(rows) else rows[-1].line + 1
    notes = (f"{path}: {word} {rows[start - 1].line} {note}",) if note else ()
    return Layout(path, word, tuple(names), tuple(spellings), first_line, notes)


def last_with_numbers(rows: Sequence[Row]) -> list[Row]:
    """The rows that are most surely data."""
    lower = [row for row in rows[len(rows) // 2 :][-_BODY_ROWS:] if any(map(is_number, row.cells))]
    return lower or [row for row in rows if any(map(is_number, row.cells))][-_BODY_ROWS:]


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


class _Body:
    """What a data row looks like. The rows at the top are judged by how they differ from that.

    In doubt a row counts as data, as its stray words then give an error, and nothing is lost unseen.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        typical = last_with_numbers(rows) or rows[-_BODY_ROWS:]
        self.width = usual_width(typical)
        columns = grid.transposed([row for row in typical if len(row.cells) == self.width], self.width)
        self.numeric = [at for at, column in enumerate(columns) if _numbers(column) > _words(column)]
        self.used = sum(1 for column in columns if filled(column))

    def find_start(self, rows: Sequence[Row], titles_are_split: bool) -> tuple[int | None, int, str]:
        """Which of the rows is the header, which is the first of the data, and a note on the one before."""
        if not self.numeric:
            return (0, 1, "") if _words(rows[0].cells) else (None, 0, "")
        first = next((at for at, row in enumerate(rows) if self._is_record(row)), len(rows))
        headings = [at for at in range(first) if self._is_heading(rows[at], titles_are_split)]
        if headings:
            header = max(headings, key=lambda at: self._merit(rows, at))
            if header + 1 < len(rows) and self._is_units(rows[header + 1]):
                return header, header + 2, "holds units, not data"
            return header, header + 1, ""
        start = next((at for at in range(first) if not self._is_title(rows[at])), first)
        if start < len(rows) and self._is_numbered_header(rows[start], rows[start + 1 :]):
            return start, start + 1, "holds evenly spaced numbers, which are taken as column names"
        return None, start, ""

    def _figures(self, row: Row) -> list[Cell]:
        """The row's cells in the columns of numbers."""
        return [row.cells[at] for at in self.numeric if at < len(row.cells)]

    def _is_record(self, row: Row) -> bool:
        figures = self._figures(row)
        complete = filled(figures) == len(self.numeric) and 2 * filled(row.cells) > self.used
        return complete and _numbers(figures) > 0 and not _words(figures)

    def _is_heading(self, row: Row, titles_are_split: bool) -> bool:
        figures = self._figures(row)
        if len(row.cells) < self.width - 1 or (titles_are_split and len(row.cells) > self.width):
            return False
        if self.used > 1 and grid.is_lone_text(row):
            return False
        return _words(figures) > _numbers(figures) and 2 * filled(row.cells) >= self.used

    def _merit(self, rows: Sequence[Row], at: int) -> tuple[int, bool]:
        """Names of groups repeat, and a title often has an empty line below it. In a tie the first wins."""
        variety = len({cells.label(cell) for cell in self._figures(rows[at])} - {""})
        return variety, at + 1 < len(rows) and rows[at + 1].line == rows[at].line + 1

    def _is_title(self, row: Row) -> bool:
        """Above a table without a header."""
        if len(row.cells) == self.width:
            return grid.is_lone_text(row)
        return _words(row.cells) >= max(1, _numbers(row.cells))

    def _is_units(self, row: Row) -> bool:
        texts = [cells.label(cell) for cell in self._figures(row) if not is_missing(cell)]
        return 2 * sum(map(cells.is_unit, texts)) >= len(texts) > 0 and not _numbers(texts)

    def _is_numbered_header(self, row: Row, below: Sequence[Row]) -> bool:
        """Years, wavelengths or pandas' 0, 1, 2: evenly spaced, and unlike the numbers below them."""
        places = [at for at in self.numeric if at < len(row.cells) and is_number(row.cells[at])]
        names = [cells.number_or_nan(row.cells[at], cells.POINT) for at in places]
        steps = {round(after - before, 6) for before, after in pairwise(names)}
        if len(steps) != 1 or not min(steps) > 0 or len(below) < 3:
            return False
        under = [other.cells[at] for other in below[:_BODY_ROWS] for at in places if at < len(other.cells)]
        values = [cells.number_or_nan(cell, cells.POINT) for cell in under]
        counted = [cells.label(row.cells[at]) for at in places[:2]]
        if counted == ["0", "1"] or (counted == ["1", "2"] and len(places) > 2 and places[0] > 0):
            indexed = row.cells[0] == "" and all(filled(other.cells[:1]) for other in below)
            fractional = not any(cells.label(cell).lstrip("-").isdigit() for cell in under)
            stepping = sum(after - before == 1 for before, after in pairwise(values))
            return indexed or fractional or (len(places) > 5 and 2 * stepping < len(values))
        if 1900 <= names[0] <= names[-1] <= 2100 and steps <= {1, 5, 10}:
            return 4 * sum(1800 <= value <= 2200 for value in values) < len(values)
        return len(names) > 3 and names[0] >= 100 and not any(value > names[0] / 2 for value in values)


def _numbers(values: Sequence[Cell]) -> int:
    return sum(map(is_number, values))


def _words(values: Sequence[Cell]) -> int:
    return sum(map(is_word, values))
