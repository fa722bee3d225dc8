"""How people spell numbers in the cells of text files and workbooks."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

Cell = str | float  # a workbook's numbers need no reading

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "#N/A", "NULL", "null", "None", "<NA>", "\\N", ".", "-", "--")
_MISSING = frozenset(word.casefold() for word in (*MISSING, "\N{EN DASH}", "\N{EM DASH}"))

_MEASURE = r"(?:[nμumcdhkMGT]?(?:g|m|s|[lL]|Hz|Wh?|V|Pa|J|mol|bar|cal|Hg)|[kMGT]i?B|°[CF]?|%|ppm|lbs?|oz|ft"
_MEASURE += r"|in|mi|mph|mmHg|dB|h|hrs?|min|sec|days?|yrs?|years?|[$€£¥]|EUR|USD|GBP|CHF)[23]?"
_UNIT = re.compile(rf"{_MEASURE}(?:/{_MEASURE})?")
_SPELT = re.compile(
    r"(?P<open>\()?(?P<sign>[-+])?(?P<currency>[$€£¥])? ?(?P<inner_sign>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<exponent>[eEdD][-+]?\d+)?"
    rf"(?P<last_sign>-)? ?(?P<unit>{_UNIT.pattern})?(?(open)\))"
)
_DIGITS = re.compile(
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}(?=\.|$))"
    r"(?:(?!(?P=group))(?P<decimal>[.,])(?P<fraction>\d+))?"
)
_LONGEST_NUMBER = 60
_TWO_WAYS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class Spelling(NamedTuple):
    """How a column is written. The marks only settle what could be read two ways, such as 1.234."""

    decimal: str = "."  # "" if unknown
    grouping: str = ","
    unit: str = ""


POINT, COMMA = Spelling(".", ","), Spelling(",", ".")


class _Spelt(NamedTuple):
    as_decimal: float
    as_grouped: float
    doubtful_mark: str  # "" if both readings are the same
    decimal: str  # the decimal mark that the cell proves, if any
    unit: str


@lru_cache(maxsize=1 << 14)
def _spelt(text: str) -> _Spelt | None:
    text = unicodedata.normalize("NFKC", text).strip()
    if len(text) > _LONGEST_NUMBER:
        return None
    match = _SPELT.fullmatch(
        text.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    if not match or not (digits := _DIGITS.fullmatch(match["digits"])):
        return None
    sign = "-" if match["open"] or "-" in match.group("sign", "inner_sign", "last_sign") else ""
    unit = (match["currency"] or "") + (match["unit"] or "")
    exponent = "e" + match["exponent"][1:] if match["exponent"] else ""
    if not exponent and (doubt := _TWO_WAYS.fullmatch(match["digits"])):
        readings = (float(sign + doubt[0].replace(doubt[1], mark)) for mark in (".", ""))
        return _Spelt(next(readings), next(readings), doubt[1], "", unit)
    whole, fraction = re.sub(r"\D", "", digits["whole"]), digits["fraction"] or "0"
    decimal = digits["decimal"] or {".": ",", ",": "."}.get(digits["group"], "")
    if exponent and digits["group"] and not digits["decimal"]:  # 1.234e5 has no thousands
        whole, decimal, fraction = digits["whole"].partition(digits["group"])
        if not fraction.isdigit():
            return None
    value = float(f"{sign}{whole}.{fraction}{exponent}")
    return _Spelt(value, value, "", decimal, unit)


def is_missing(cell: Cell) -> bool:
    return cell.strip().casefold() in _MISSING if isinstance(cell, str) else math.isnan(cell)


def _plain(cell: Cell) -> float | None:
    if isinstance(cell, str) and "_" in cell:  # Python would read 2024_01 as a number
        return None
    try:
        return float(cell)
    except ValueError:
        return None


def is_number(cell: Cell) -> bool:
    if (value := _plain(cell)) is not None:
        return not math.isnan(value)
    return _spelt(cell) is not None


def is_word(cell: Cell) -> bool:
    return not is_number(cell) and not is_missing(cell)


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", text))) or text[0] + text[-1] in ("[]", "()")


def number(cell: Cell, spelling: Spelling) -> float:
    """NaN for a missing value. A ValueError says what is wrong with the cell, and the cure."""
    if not isinstance(cell, str):
        return cell
    value = _plain(cell)
    if value is not None and (spelling.decimal == "." or "." not in cell):
        return value
    if is_missing(cell):
        return math.nan
    spelt = _spelt(cell)
    if spelt is None and value is not None:
        return value
    if spelt is None or spelt.unit not in ("", spelling.unit):
        raise ValueError("is not a number; correct it, empty the cell, or --exclude the column")
    if spelt.doubtful_mark in ("", spelling.decimal):
        return spelt.as_decimal
    if spelt.doubtful_mark == spelling.grouping:
        return spelt.as_grouped
    raise ValueError(
        f"could be {spelt.as_decimal:g} or {spelt.as_grouped:g}; save the file with decimal points, "
        "commas between fields and no thousands separators"
    )


def number_or_nan(cell: Cell, spelling: Spelling) -> float:
    try:
        return number(cell, spelling)
    except ValueError:
        return math.nan


def plain_numbers(cells: Sequence[Cell]) -> list[float] | None:
    """The short cut for a column in which every cell is spelt as programs spell numbers."""
    with suppress(ValueError):
        values = list(map(float, cells))
        if not any(isinstance(cell, str) and "_" in cell for cell in cells):
            return values
    return None


def numbers(cells: Sequence[Cell], spelling: Spelling) -> list[float]:
    plain = plain_numbers(cells) if spelling.decimal == "." else None
    return plain or [number(cell, spelling) for cell in cells]


def _telling(column: Sequence[Cell]) -> list[_Spelt]:
    """The numbers from which a column's spelling can be learnt."""
    texts = [cell for cell in dict.fromkeys(column) if isinstance(cell, str)]
    if plain_numbers(texts):  # one proof is enough, and so is one whole number
        pointed = (spelt for cell in texts if "." in cell and (spelt := _spelt(cell)))
        if proof := next((spelt for spelt in pointed if spelt.decimal), None):
            return [proof]
        texts = [cell for cell in texts if "." in cell] + [cell for cell in texts if "." not in cell][:1]
    found = [spelt for cell in texts if (spelt := _spelt(cell))]
    # A few figures among words, such as version 1.2 in a column of names, prove nothing.
    return found if 2 * len(found) >= sum(not is_missing(cell) for cell in texts) else []


def spellings(columns: Sequence[Sequence[Cell]], separator: str) -> list[Spelling]:
    """Each column's spelling: from its own cells where they settle it, or else from the whole table's."""
    found = list(map(_telling, columns))
    overall = _proven([cell for column in found for cell in column])
    chosen = []
    for column in found:
        units = {cell.unit for cell in column}
        # Between commas, a quoted "1,5" in one column says nothing about 1.234 in another.
        shared = overall if separator != "," or any(c.doubtful_mark == "," for c in column) else None
        spelling = _proven(column) or shared or _customary(column, separator)
        chosen.append(spelling._replace(unit=units.pop() if len(units) == 1 else ""))
    return chosen


def _proven(cells: list[_Spelt]) -> Spelling | None:
    marks = [cell.decimal for cell in cells if cell.decimal]
    return None if not marks else COMMA if marks.count(",") > marks.count(".") else POINT


def _customary(cells: list[_Spelt], separator: str) -> Spelling:
    if separator == ",":
        return POINT
    marks = {cell.doubtful_mark for cell in cells}
    if separator == ";" and marks == {","}:
        return COMMA
    if separator == ";" and marks == {"", "."}:  # 170 beside 1.530
        return Spelling("", "")
    return Spelling(".", "")


def label(cell: object) -> str:
    """A class or an id as text. A whole number reads the same whichever type stored it."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell)) if cell.is_integer() else repr(cell)
    return "" if cell is None else str(cell).strip()
