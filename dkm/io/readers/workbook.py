"""Excel and OpenDocument workbooks. A sheet holds a million rows at most, and is read whole."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from dkm.errors import InputError
from dkm.io.readers import grid, heading
from dkm.io.readers.cells import Cell
from dkm.io.readers.grid import Layout, Row
from dkm.io.readers.source import Part, Request, Source, check_complete, listing, reading
from dkm.io.table import Selection


def survey(path: str, selection: Selection, threads: int) -> Source:
    with reading(path, CalamineError), CalamineWorkbook.from_path(path) as book:
        fitted = selection.fitted_dataset if selection.fitted_dataset in book.sheet_names else None
        sheet = _choose(path, book, selection.dataset or fitted)
    rows = list(_rows(sheet))
    if not rows:
        return Source.empty(path)
    layout = heading.find_layout(path, "row", rows[: grid.SAMPLE_ROWS])
    data = [row for row in rows if row.line >= layout.first_line]
    count = len(data) - layout.footer(data, whole=True)
    notes = layout.notes + tuple(map(layout.footer_note, data[count : count + 1]))
    parts = partial(_parts, layout, sheet.name)
    return Source(path, count, layout.columns(data[:count]), parts, parsed=True, notes=notes)


def _choose(path: str, book: CalamineWorkbook, asked: str | None) -> CalamineSheet:
    if asked is not None:
        if asked not in book.sheet_names:
            raise InputError(f"{path} has no sheet {asked!r}; it has {listing(book.sheet_names)}")
        return book.get_sheet_by_name(asked, load_merged_cells=False)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible or book.sheet_names]
    if len(sheets) == 1:
        return sheets[0]
    lengths = [
        len(heading.last_with_numbers(list(islice(_rows(sheet), grid.SAMPLE_ROWS)))) for sheet in sheets
    ]
    # A sheet of notes may hold a figure or two.
    tables = [sheet for sheet, length in zip(sheets, lengths, strict=True) if length >= min(2, max(lengths))]
    if len(tables) > 1:
        names = listing([sheet.name for sheet in tables])
        raise InputError(f"{path} has tables on several sheets: {names}; choose one with --dataset")
    return tables[0]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    top = sheet.start[0] if sheet.start else 0
    for line, values in enumerate(sheet.to_python(), top + 1):
        cells = list(map(_cell, values))
        if grid.filled(cells):
            yield Row(line, cells)


def _cell(value: object) -> Cell:
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else str(value)


def _parts(layout: Layout, name: str, rows: range, request: Request, step: int) -> Iterator[Part]:
    with reading(layout.path, CalamineError), CalamineWorkbook.from_path(layout.path) as book:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    data = islice((row for row in _rows(sheet) if row.line >= layout.first_line), rows.start, rows.stop)
    for start in rows[::step]:
        run = list(islice(data, step))
        check_complete(layout.path, len(run), min(step, rows.stop - start))
        yield Part(len(run), partial(layout.read, run, request), partial(_place, run))


def _place(run: list[Row], row: int) -> str:
    return f"row {run[row].line}"
