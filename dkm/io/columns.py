"""Which columns are features, and where each file keeps them. All ranks decide alike, from all files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dkm.errors import InputError
from dkm.io.readers.source import Column, Request, Source, listing
from dkm.io.table import Selection
from dkm.shard import ROW_TYPES

_INDEX = re.compile(r"|unnamed: 0|__index_level_0__")  # as spreadsheets, pandas and pyarrow leave it
_NUMBERED = re.compile(r"column \d+")
_RANGE = re.compile(r"(\d{1,9})(?:-|\.\.)(\d{1,9})")
TEXT = "text or dates"
ROLES = ("the weight", "the class", "the id")  # in the order of Request's fields


@dataclass(frozen=True)
class Choice:
    features: tuple[str, ...]
    ignored: dict[str, str]
    id_name: str | None
    requests: dict[tuple[Column, ...], Request]  # for each different set of columns among the files


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class _Header:
    """One file's columns, found by name."""

    def __init__(self, source: Source) -> None:
        self.path, self.columns = source.path, source.columns
        self.named = any(column.name and not column.aside for column in self.columns)
        self.rename([column.name.strip() or f"column {at + 1}" for at, column in enumerate(self.columns)])

    def rename(self, names: Sequence[str]) -> None:
        seen: Counter[str] = Counter()
        self.names = []
        for name in names:
            seen[_key(name)] += 1
            self.names.append(name if seen[_key(name)] == 1 else f"{name} ({seen[_key(name)]})")
        self.places = {_key(name): at for at, name in enumerate(self.names)}

    @property
    def table(self) -> list[int]:
        return [at for at, column in enumerate(self.columns) if not column.aside]

    def is_label(self, at: int) -> bool:
        """An id or an index, numeric or not."""
        name = _key(self.columns[at].name)
        return name == "id" or (self.named and bool(_INDEX.fullmatch(name)) and (at == 0 or name != ""))

    def find(self, token: str) -> list[int]:
        if _key(token) in self.places:
            return [self.places[_key(token)]]
        match = _RANGE.fullmatch(token.strip()) or _RANGE.fullmatch(f"{token.strip()}-{token.strip()}")
        if match and 1 <= int(match[1]) <= int(match[2]) <= len(self.table):
            return list(range(int(match[1]) - 1, int(match[2])))
        return []

    def lacks(self, name: str, cure: str = "") -> InputError:
        has = listing(self.names, 12) if self.named else f"{len(self.table)} columns and no header"
        return InputError(f"{self.path} has no column {name!r}; it has {has}{cure}")


def choose(sources: Sequence[Source], selection: Selection) -> Choice:
    """`sources` all have rows."""
    headers = [_Header(source) for source in {s.columns: s for s in reversed(sources)}.values()]
    order = {source.path: at for at, source in reversed(list(enumerate(sources)))}
    headers.sort(key=lambda header: order[header.path])
    if not selection.features:
        _lend_names(headers)
    asked = (selection.weight_column, selection.class_column, selection.id_column)
    roles = [None if token is None else _one(headers, token) for token in asked]
    names = {key: h.names[at] for h in reversed(headers) for key, at in h.places.items()}
    keys = list(dict.fromkeys(key for header in headers for key in header.places))
    roles[2] = roles[2] or _default_id(headers, selection, roles)

    reasons = {key: "excluded" for token in selection.exclude for key in _resolve(headers, token)}
    reasons |= {key: role for key, role in zip(roles, ROLES, strict=True) if key}
    listed = list(dict.fromkeys(key for token in selection.columns for key in _resolve(headers, token)))
    if selection.id_column is None and roles[2] in listed:
        del reasons[roles[2]]
        roles[2] = None
    for key in set(keys) - set(listed) - set(reasons):
        if reason := "not chosen" if listed else _why_not(headers, key):
            reasons[key] = reason
    chosen = [key for key in listed or keys if key not in reasons]

    if selection.features:
        features = selection.features
        places = [_stored_features(header, selection, chosen, roles) for header in headers]
        used = {_key(header.names[at]) for header, own in zip(headers, places, strict=True) for at in own}
        reasons = {key: reasons.get(key, "not in the model") for key in keys if key not in used}
    else:
        features = tuple(names[key] for key in chosen)
        places = [[_place(header, key, headers) for key in chosen] for header in headers]
    ignored = {names[key]: reasons[key] for key in keys if key in reasons}
    if not features:
        why = listing([f"{name} ({reason})" for name, reason in ignored.items()])
        raise InputError(f"{headers[0].path} has no column of numbers to cluster: {why}")
    requests = {
        header.columns: Request(tuple(own), *(_place(header, key, headers) if key else None for key in roles))
        for header, own in zip(headers, places, strict=True)
    }
    _check_numeric(headers, requests)
    return Choice(features, ignored, roles[2] and names[roles[2]], requests)


def _lend_names(headers: list[_Header]) -> None:
    """Files without a header continue the first file that has one."""
    model = next((header for header in headers if header.named), headers[0])
    for header in headers:
        if not header.named:
            if len(header.table) != len(model.table):
                counts = f"{len(header.table)} columns, and {model.path} has {len(model.table)}"
                raise InputError(f"{header.path} has {counts}; all inputs need the same columns")
            header.rename(model.names[: len(model.table)] + header.names[len(model.table) :])


def _resolve(headers: list[_Header], token: str) -> list[str]:
    """A name may be in any file; a position counts in the first."""
    if any(_key(token) in header.places for header in headers):
        return [_key(token)]
    if found := headers[0].find(token):
        return [_key(headers[0].names[at]) for at in found]
    raise headers[0].lacks(token)


def _one(headers: list[_Header], token: str) -> str:
    key, *more = _resolve(headers, token)
    if more:
        raise InputError(f"{token!r} stands for several columns; give one as the class, id or weight")
    return key


def _default_id(headers: list[_Header], selection: Selection, taken: list[str | None]) -> str | None:
    """The stored model's id column, or one named id, or an index; if every file has it."""
    first = headers[0]
    stored = [_key(name) for name, reason in selection.ignored.items() if reason == ROLES[2]]
    if not first.named and len(first.table) <= len(selection.features):
        stored = [key for key in stored if not _NUMBERED.fullmatch(key)]  # the table is the features alone
    own = sorted((key for key, at in first.places.items() if first.is_label(at)), key=lambda key: key != "id")
    taken = [*taken, *map(_key, selection.features)]
    shared = (key for key in stored + own if all(key in header.places for header in headers))
    return next((key for key in shared if key not in taken), None)


def _why_not(headers: list[_Header], key: str) -> str | None:
    homes = [(header, header.places[key]) for header in headers if key in header.places]
    numbers = sum(header.columns[at].numbers for header, at in homes)
    words = sum(header.columns[at].words for header, at in homes)
    if not numbers + words:
        return "empty"
    if any(header.is_label(at) or header.columns[at].aside for header, at in homes):
        return "an id" if key == "id" else "an index"
    typed = any(header.columns[at].numbers and not header.columns[at].words for header, at in homes)
    return None if numbers >= words or (typed and 20 * numbers >= words) else TEXT


def _place(header: _Header, key: str, headers: list[_Header]) -> int:
    if key not in header.places:
        other = next(other for other in headers if key in other.places)
        raise header.lacks(other.names[other.places[key]], f". {other.path} has it: add it, or --exclude it")
    return header.places[key]


def _stored_features(
    header: _Header, selection: Selection, chosen: list[str], roles: list[str | None]
) -> list[int]:
    """By name where both sides have names. Otherwise by position, and then no column may be left over."""
    wanted = [_key(name) for name in selection.features]
    numeric = [header.places[key] for key in chosen if key in header.places]
    nameless = all(map(_NUMBERED.fullmatch, wanted))
    if all(key in header.places for key in wanted) and not (nameless and selection.columns):
        known = {*wanted, *map(_key, selection.ignored), *roles}
        if header.named or all(_key(header.names[at]) in known for at in numeric):
            return [header.places[key] for key in wanted]
    elif header.named and not nameless:
        raise header.lacks(next(name for name in selection.features if _key(name) not in header.places))
    if len(numeric) < len(wanted) == len(header.table):  # one is empty, and its rows will count as missing
        return header.table
    if len(numeric) != len(wanted):
        raise InputError(
            f"{header.path} has {len(numeric)} columns of numbers, but {len(wanted)} are needed "
            f"({listing(list(selection.features))}), and there are no names to match them by. "
            "Choose them with --columns"
        )
    return numeric


def _check_numeric(headers: list[_Header], requests: dict[tuple[Column, ...], Request]) -> None:
    units: dict[int, tuple[str, str]] = {}
    for header in headers:
        request = requests[header.columns]
        for feature, at in enumerate((*request.features, request.weight)):
            if at is None:
                continue
            column, name = header.columns[at], header.names[at]
            if column.dtype is None:
                raise InputError(
                    f"{header.path}: column {name!r} holds no numbers; convert it, or --exclude it"
                )
            unit, path = units.setdefault(feature, (column.unit, header.path)) if column.unit else ("", "")
            if unit != column.unit:
                raise InputError(f"{name!r} is in {unit} in {path}, but in {column.unit} in {header.path}")


def row_type(choice: Choice, filled: bool) -> np.dtype:
    """The narrowest type that the kernels read and that holds every feature of every file exactly."""
    stored = {columns[at].dtype for columns, request in choice.requests.items() for at in request.features}
    dtype = np.result_type(*stored).newbyteorder("=")
    if filled and dtype.kind == "f":
        return np.dtype(np.float64)  # a mean does not fit into float32
    exact = (
        row
        for row in sorted(ROW_TYPES, key=lambda row: (row.itemsize, row.kind == "f"))
        if np.can_cast(dtype, row)
    )
    return dtype if dtype in ROW_TYPES else next(exact, np.dtype(np.float64))
