"""A table made of rows of cells, as text files and workbooks hold it: its numbers, and where it ends."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkm.errors import InputError
from dkm.io.readers import cells
from dkm.io.readers.cells import Cell, Spelling, is_missing, is_word
from dkm.io.readers.source import Column, Extras, Request

SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 20_000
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
            if len(row) < width or (len(row) > width and filled(row[width:])):
                raise InputError(
                    f"{self.path}, {self.word} {line}: {len(row)} field{'s' * (len(row) > 1)} where the "
                    f"table has {width}; is the file cut short, or a separator missing or unquoted?"
                )
        columns = transposed(rows, width)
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
        """What the first and last of these rows say about each column."""
        width = len(self.names)
        found = []
        for at, values in enumerate(
            transposed([*sample(rows, width), *sample(rows[::-1], width)[:30]], width)
        ):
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
        if _DATE_NAME.fullmatch(name) and all(
            low < cells.number_or_nan(cell, spelling) < high for cell in numbers
        ):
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
        while at > 0 and len(self.names) > 1 and is_lone_text(rows[at]):
            if rows[at].line > rows[at - 1].line + 1:
                return not any(map(is_lone_text, rows[max(at - 5, 0) : at]))
            at -= 1
        return False

    def _is_summary(self, above: Sequence[Row], row: Row, whole: bool) -> bool:
        if not _is_summary_label(row):
            return False
        data = [other for other in above if not _is_summary_label(other)]
        if len(above) - len(data) > 2 or not whole:
            return len(above) - len(data) <= 2
        for at, spelling in enumerate(self.spellings[: len(row.cells)]):  # "Total" may also be a firm's name
            values = [
                cells.number_or_nan(other.cells[at], spelling) for other in data if at < len(other.cells)
            ]
            values = [value for value in values if math.isfinite(value)]
            targets = (sum(values), sum(values) / len(values)) if values else ()
            if any(
                math.isclose(cells.number_or_nan(row.cells[at], spelling), total, rel_tol=2e-3)
                for total in targets
            ):
                return True
        return False


def sample(rows: Sequence[Row], width: int) -> Sequence[Row]:
    return rows[: min(SAMPLE_ROWS, max(30, _SAMPLE_CELLS // width))]


def transposed(rows: Sequence[Row], width: int) -> list[Sequence[Cell]]:
    padded = (row if len(row) == width else (row + [""] * width)[:width] for _, row in rows)
    return list(zip(*padded, strict=True)) or [()] * width


def filled(values: Sequence[Cell]) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in values)


def is_lone_text(row: Row) -> bool:
    return filled(row.cells) == 1 and is_word(row.cells[0])


def _is_summary_label(row: Row) -> bool:
    first = next((text for cell in row.cells if (text := cells.label(cell))), "")
    return bool(_SUMMARY.fullmatch(first.rstrip(": ")))
