"""CSV, TSV and space-separated text, gzipped or not.

The survey cuts a file into pieces at line ends and counts their rows, which costs little beside parsing.
Then any rank can find its own rows, and threads can parse pieces side by side.
"""

import codecs
import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, takewhile
from typing import IO, NamedTuple, cast

import numpy as np

from dkm.errors import InputError
from dkm.io.ahead import ahead
from dkm.io.readers import cells, grid, heading
from dkm.io.readers.dialect import Dialect, sniff
from dkm.io.readers.grid import Layout, Row
from dkm.io.readers.source import Column, Extras, Part, Request, Source, check_complete, reading
from dkm.io.table import Selection

PIECE_BYTES = 1 << 20
_JOINED_BYTES = 8 << 20
BULK_BYTES = 200_000  # below this, Python has parsed a file before Polars has been imported
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]|\0{40}")
_LONGEST_ROW = 64 << 20
# What Windows saves text in. Among all the encodings there are, a few letters would often fit a stranger.
_ENCODINGS = ("utf-8", "cp1252", "cp1251", "cp932", "gb18030", "utf-16-le", "utf-16-be")


class _Piece(NamedTuple):
    offset: int
    size: int
    first_line: int
    rows: int


class _Text(NamedTuple):
    dialect: Dialect
    layout: Layout
    pieces: tuple[_Piece, ...]


def survey(path: str, selection: Selection, threads: int) -> Source:
    with _opened(path) as file:
        cuts = _cuts(path, file)
        head = next(cuts, b"")
        lines = head.splitlines(keepends=True)
        dialect = sniff(path, _encoding(head), b"".join(lines[: 2 * grid.SAMPLE_ROWS]))
        layout = _layout(dialect, head)
        if layout is None:
            return Source.empty(path)
        offset = sum(map(len, lines[: layout.first_line - 1]))
        head = head[offset:]
        dialect, pieces, last = _index(dialect, chain([head], cuts), offset, layout.first_line, threads)
    if not pieces:
        return Source.empty(path)

    notes, count = layout.notes, sum(piece.rows for piece in pieces)
    tail = _tail(dialect, last, pieces[-1].first_line)
    if footer := layout.footer(tail, whole=len(tail) == count):
        notes += (layout.footer_note(tail[-footer]),)
        pieces[-1] = pieces[-1]._replace(rows=pieces[-1].rows - footer)
        count, tail = count - footer, tail[:-footer]
    text = _Text(dialect, layout, tuple(pieces))
    seen = list(islice(dialect.rows(head, layout.first_line), min(count, grid.SAMPLE_ROWS)))
    columns = layout.columns(seen if len(seen) == count else seen + tail)
    if len(seen) < count:
        columns = _followed(text, columns)
    return Source(path, count, columns, partial(_parts, text), parsed=True, notes=notes)


def _index(
    dialect: Dialect, cuts: Iterator[bytes], offset: int, line: int, threads: int
) -> tuple[Dialect, list[_Piece], bytes]:
    """The dialect with its encoding settled, the pieces that have rows, and the last one's bytes."""
    pieces, last = [], b""
    jobs = (partial(_counted, dialect, data) for data in cuts if data)
    for data, lines, rows in ahead(jobs, threads, threads):
        if dialect.encoding == "ascii":
            dialect = dialect._replace(encoding=_encoding(data))
        rows = sum(1 for _ in dialect.rows(data, line)) if rows is None else rows
        if rows:
            pieces.append(_Piece(offset, len(data), line, rows))
            last = data
        offset, line = offset + len(data), line + lines
    return dialect, pieces, last


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    """The file unpacked, in an encoding in which digits, separators and line ends are those of ASCII."""
    with reading(path, zlib.error, UnicodeError), ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(path, "rb"))
        if file.read(2) == b"\x1f\x8b":
            file = cast(IO[bytes], stack.enter_context(gzip.open(path)))
        file.seek(0)
        start = file.read(4096)
        file.seek(0)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start[:16].count(0) == 8:
            encoding = _encoding(start)
            wide, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(codecs.EncodedFile(wide, "utf-8", encoding), file)
            file.seek(0)
        if len(_CONTROL.findall(file.read(4096))) > 20:
            raise InputError(f"{path} is not HDF5, text, Parquet, NumPy or Excel, or it is damaged")
        file.seek(0)
        yield file


def _encoding(data: bytes) -> str:
    if data.isascii() and b"\0" not in data[:16]:
        return "ascii"
    import chardet

    telling = data if b"\0" in data[:16] else b"\n".join(x for x in data.splitlines() if not x.isascii())
    found = chardet.detect(telling, include_encodings=(*_ENCODINGS, "utf-8-sig", "utf-16"))["encoding"]
    return codecs.lookup(found or "utf-8").name.removesuffix("-sig")


def _cuts(path: str, file: IO[bytes]) -> Iterator[bytes]:
    """The whole file in pieces that end with a line, and never inside quotes."""
    while data := file.read(PIECE_BYTES):
        if b"\n" not in data and (end := data.rfind(b"\r", 0, -1)) >= 0 and len(data) == PIECE_BYTES:
            file.seek(end + 1 - len(data), 1)  # old Macs end lines with a bare CR
            yield data[: end + 1]
            continue
        rest = [file.readline(_LONGEST_ROW)]
        if len(rest[0]) == _LONGEST_ROW:
            raise InputError(f"{path} has a line of over {_LONGEST_ROW >> 20} MB; store such rows as HDF5")
        quotes = (data.count(b'"') if b'"' in data else 0) + rest[0].count(b'"')
        while quotes % 2 and rest[-1] and len(rest) < 1000:  # an inch mark has no partner to wait for
            rest.append(file.readline(_LONGEST_ROW))
            quotes += rest[-1].count(b'"')
        yield b"".join((data, *rest))


def _counted(dialect: Dialect, data: bytes) -> tuple[bytes, int, int | None]:
    return data, *dialect.measure(data if data.endswith(b"\n") else data + b"\n")


def _layout(dialect: Dialect, head: bytes) -> Layout | None:
    records = list(islice(dialect.records(head, 1), grid.SAMPLE_ROWS))
    comments = list(takewhile(_is_preamble, records))
    rows = [row for row in records[len(comments) :] if not dialect.is_comment(row)]
    if not rows:
        return None
    layout = heading.find_layout(dialect.path, "line", rows, dialect.separator)
    if comments and not any(layout.names):  # numpy.savetxt writes its header as a comment
        first, *others = map(cells.label, comments[-1].cells)
        names = [first.lstrip("# "), *others] if first.strip("#") or dialect.separator != " " else others
        if len(names) == len(layout.names) and not any(name.endswith(":") for name in names):
            return replace(layout, names=tuple(names))
    return layout


def _is_preamble(row: Row) -> bool:
    first = str(row.cells[0])
    return first.startswith(("#", "sep=")) and (
        first[1:2] in " #" or not any(map(cells.is_number, row.cells))
    )


def _tail(dialect: Dialect, data: bytes, first_line: int) -> list[Row]:
    """A piece's last rows: all of them if it is small, or if quotes hide where a row starts."""
    lines = data.splitlines(True)
    skipped = max(0, len(lines) - 30) if len(data) > BULK_BYTES else 0
    if sum(line.count(b'"') % 2 for line in lines[skipped:]):
        skipped = 0
    return list(dialect.rows(b"".join(lines[skipped:]), first_line + skipped))


def _followed(text: _Text, sampled: tuple[Column, ...]) -> tuple[Column, ...]:
    """Columns that start empty are followed until they have values."""
    columns = list(sampled)
    with _opened(text.dialect.path) as file:
        for piece in text.pieces:
            empty = tuple(at for at, column in enumerate(columns) if not column.numbers + column.words)
            if not empty:
                break
            data, values = _content(text, file, piece), np.empty((piece.rows, len(empty)))
            with suppress(InputError):  # words are values too
                _read(text, piece, data, range(piece.rows), Request(empty), values)
                if np.isnan(values).all():
                    continue
            rows = list(islice(text.dialect.rows(data, piece.first_line), piece.rows))
            found = grid.transposed(rows, len(columns))
            for at in empty:
                columns[at] = text.layout.column(at, found[at])
    return tuple(columns)


def _content(text: _Text, file: IO[bytes], piece: _Piece) -> bytes:
    file.seek(piece.offset)
    data = file.read(piece.size)
    check_complete(text.dialect.path, len(data), piece.size)
    return data


def _joined(pieces: tuple[_Piece, ...], rows: int) -> list[_Piece]:
    """Polars is a third faster on longer pieces. One that it may decline, as for a footer, stays short."""
    joined: list[_Piece] = []
    last_is_regular = False
    for piece, after in pairwise(pieces):
        adjacent = after.offset == piece.offset + piece.size
        regular = adjacent and after.first_line == piece.first_line + piece.rows
        if regular and last_is_regular:
            size, count = joined[-1].size + piece.size, joined[-1].rows + piece.rows
            if size <= _JOINED_BYTES and count <= rows:
                piece = joined.pop()._replace(size=size, rows=count)
        joined.append(piece)
        last_is_regular = regular
    return [*joined, pieces[-1]]


def _parts(text: _Text, rows: range, request: Request, step: int) -> Iterator[Part]:
    first = 0
    with _opened(text.dialect.path) as file:
        for piece in _joined(text.pieces, step):
            own = range(max(rows.start - first, 0), min(rows.stop - first, piece.rows))
            first += piece.rows
            if own:
                where = (text, piece, _content(text, file, piece), own)
                yield Part(len(own), partial(_read, *where, request), partial(_place, *where))


def _read(text: _Text, piece: _Piece, data: bytes, own: range, request: Request, out: np.ndarray) -> Extras:
    if len(data) >= BULK_BYTES:
        from dkm.io.readers import bulk

        whole = out if len(own) == piece.rows else np.empty((piece.rows, out.shape[1]))
        if extras := bulk.read(data, text.dialect, text.layout, request, whole):
            if whole is not out:
                out[:] = whole[own.start : own.stop]
            return Extras(*(None if extra is None else extra[own.start : own.stop] for extra in extras))
    rows = list(islice(text.dialect.rows(data, piece.first_line), own.start, own.stop))
    check_complete(text.dialect.path, len(rows), len(own))
    return text.layout.read(rows, request, out)


def _place(text: _Text, piece: _Piece, data: bytes, own: range, row: int) -> str:
    return f"line {next(islice(text.dialect.rows(data, piece.first_line), own[row], None)).line}"
