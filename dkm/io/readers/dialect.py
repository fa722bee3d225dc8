"""How a text file separates its fields, and splitting it into rows of cells."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from dkm.errors import InputError
from dkm.io.readers import cells, heading
from dkm.io.readers.grid import Row

_SEPARATORS = "\t;|,"  # the rarer inside a field, the earlier
_SNIFFED_ROWS = 200
_END = "\0end"  # a last line that an unclosed quote would swallow

csv.field_size_limit(1 << 30)  # a cell may hold a whole document


class Dialect(NamedTuple):
    path: str
    encoding: str
    separator: str  # " " stands for any run of spaces and tabs
    fields: int = 0  # in a data row, empty ones at its end included

    def records(self, data: bytes, first_line: int) -> Iterator[Row]:
        """Every row that is not blank, comments included."""
        text = data.decode(self.encoding, "backslashreplace").replace("\x1a", "")  # DOS's end mark
        lines: Iterator[str] = io.StringIO(text.removeprefix("\N{BYTE ORDER MARK}"), newline="")
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(chain(lines, [_END]), delimiter=self.separator, skipinitialspace=True)
        line = first_line
        try:
            for fields in reader:
                if fields and fields[-1].endswith(_END):
                    if fields != [_END]:
                        raise csv.Error
                elif "".join(fields).strip(" \t"):
                    yield Row(line, fields)  # type: ignore[arg-type]
                line = first_line + reader.line_num
        except csv.Error:
            raise InputError(
                f'{self.path}, line {line}: a quote (") is never closed; mend that line'
            ) from None

    def rows(self, data: bytes, first_line: int) -> Iterator[Row]:
        return (row for row in self.records(data, first_line) if not self.is_comment(row))

    def is_comment(self, row: Row) -> bool:
        """A full row may well start with "#1" or "#N/A"."""
        first = str(row.cells[0])
        if not first.startswith(("#", "```")):
            return False
        if self.separator == " ":
            return first.strip("#") == "" or len(row.cells) != self.fields
        return len(row.cells) != self.fields or (self.fields == 1 and first[1:2] in " #`")

    def measure(self, data: bytes) -> tuple[int, int | None]:
        """The number of lines, and of rows if each line is surely one."""
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        if b"\r" in data and np.count_nonzero(codes == ord("\r")) != np.count_nonzero(
            codes[ends - 1] == ord("\r")
        ):
            return len(data.splitlines()), None
        if b'"' in data and (np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2).any():
            return len(ends), None
        padding = np.zeros(256, bool)
        padding[list(f' \t\r"{self.separator}'.encode())] = True
        at = np.concatenate(([0], ends[:-1] + 1))
        while len(at):  # on to each line's first real character
            found = codes[at]
            if np.isin(found, list(b"\n#`\x1a")).any():
                return len(ends), None
            at = at[padding[found]] + 1
        return len(ends), len(ends)


def sniff(path: str, encoding: str, data: bytes) -> Dialect:
    """The first separator that sets numbers apart, unless white space does that better."""
    if data[:4].lower() == b"sep=" and data[4:5].decode("latin-1") in _SEPARATORS and data[5:6].isspace():
        return _measured(Dialect(path, encoding, data[4:5].decode()), data)[0]
    spaced, spaced_rows = _measured(Dialect(path, encoding, " "), data)
    spaced_words = _share_of_words(spaced_rows) if spaced.fields > 1 else 1
    wordy = Dialect(path, encoding, "\t", 1)  # if no separator finds a number
    for separator in _SEPARATORS:
        if separator.encode() not in data:
            continue
        dialect, body = _measured(Dialect(path, encoding, separator), data)
        if dialect.fields < 2 or _only_pads(body, separator):
            continue
        words = _share_of_words(body)
        if words == 1:
            wordy = dialect
        elif separator == "," and _is_one_column(dialect, data):
            return Dialect(path, encoding, ";", 1)
        elif spaced_words == 0 < words or (separator == "\t" and _is_aligned(dialect, spaced, data)):
            return spaced
        else:
            return dialect
    return spaced if spaced_words < 1 else wordy


def _head(dialect: Dialect, data: bytes) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):  # under a wrong separator quotes need not pair up; the right one reports it
        rows.extend(islice(dialect.records(data, 1), _SNIFFED_ROWS))
    return rows


def _measured(dialect: Dialect, data: bytes) -> tuple[Dialect, list[Row]]:
    rows = _head(dialect, data)
    rows = [row for row in rows if not str(row.cells[0]).startswith("#")] or rows
    body = heading.last_with_numbers(rows) or rows
    return dialect._replace(fields=heading.usual_width(body) if body else 0), body


def _share_of_words(rows: list[Row]) -> float:
    values = [cell for row in rows for cell in row.cells[:50] if not cells.is_missing(cell)]
    return sum(map(cells.is_word, values)) / len(values) if values else 1


def _only_pads(rows: list[Row], separator: str) -> bool:
    """Tabs that only pad the fields after a comma or a semicolon."""
    return separator == "\t" and all(str(row.cells[0]).endswith((",", ";")) for row in rows)


def _is_aligned(tabbed: Dialect, spaced: Dialect, data: bytes) -> bool:
    """Runs of tabs that line columns up give rows of unequal length."""
    widths = [{len(row.cells) for row in _measured(dialect, data)[1]} for dialect in (tabbed, spaced)]
    return len(widths[0]) > 1 and len(widths[1]) == 1 and spaced.fields <= min(widths[0])


def _is_one_column(dialect: Dialect, data: bytes) -> bool:
    """One name above numbers with decimal commas."""
    name, *rows = _head(dialect, data)
    if dialect.fields != 2 or len(name.cells) != 1 or not str(name.cells[0]).strip()[:1].isalpha():
        return False
    return b'"' not in data and all("".join(map(str, row.cells)).lstrip("-").isdigit() for row in rows)
