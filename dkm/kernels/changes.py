"""From the old labels of a run of rows to the new ones. Only rows that change cluster touch the totals."""

import numpy as np

from dkm.kernels.build import Doubles, Ints, Longs, Longs2, apart, inline, kernel
from dkm.kernels.claims import claims
from dkm.kernels.lanes import bits, load, lowest_bit, on_stack, signed, store, truth, unsigned
from dkm.kernels.rows import RUN, STEP, Rows, request, request_ends, selected, walk, weight
from dkm.kernels.totals import TOGETHER, Ledger, is_usual, transfer, transfer_short, transfer_together

_SCAN = 64  # labels at a time


@inline
def copy(source: Ints, target: Ints) -> None:
    whole = len(target) - len(target) % _SCAN
    for start in range(0, whole, _SCAN):
        store(target, start, load(source, start, _SCAN))
    for line in range(whole, len(target)):
        target[line] = source[line]


@inline
def _list_changes(rows: Rows, first: int, before: Ints, after: Ints, lines: Ints) -> int:
    count, whole = 0, len(before) - len(before) % _SCAN
    for start in range(0, whole, _SCAN):
        changed = bits(load(before, start, _SCAN) != load(after, start, _SCAN))
        while changed:
            lines[unsigned(count)] = line = start + lowest_bit(changed)
            request_ends(rows, selected(rows, first + line))
            count, changed = count + 1, changed & changed - 1
    for line in range(unsigned(whole), unsigned(len(after))):
        lines[unsigned(count)] = line
        count += not len(before) or before[line] != after[line]
    return count


@inline
def _move(before: Ints, after: Ints, line: int) -> tuple[int, int]:
    return signed(before[unsigned(line)]) if len(before) else -1, signed(after[unsigned(line)])


@inline
def _is_move(before: Ints, after: Ints, line: int, source: int, target: int) -> bool:
    own_source, own_target = _move(before, after, line)
    return (own_source == source) & (own_target == target)


@inline
def _order_by_move(before: Ints, after: Ints, changed: Ints) -> None:
    done = unsigned(0)
    while done < unsigned(len(changed)):
        source, target = _move(before, after, changed[done])
        for i in range(done, unsigned(len(changed))):
            line = changed[i]
            changed[i], changed[done] = changed[done], line
            done += unsigned(_is_move(before, after, line, source, target))


@apart
def _follow_by_move(
    rows: Rows, first: int, before: Ints, after: Ints, changed: Ints, ledger: Ledger, totals: Longs2
) -> None:
    """With few clusters, many rows go from the same one to the same other."""
    _order_by_move(before, after, changed)
    ahead = TOGETHER + min(rows.ahead, 16)
    for line in changed[:ahead]:
        request(rows, selected(rows, first + line))
    while len(changed):
        (source, target), count = _move(before, after, changed[0]), 1
        most = min(TOGETHER, len(changed))
        while count < most and _is_move(before, after, changed[count], source, target):
            count += 1
        transfer_together(rows, first, changed, count, ahead, source, target, ledger, totals)
        changed = changed[count:]


@apart
def _follow_short(
    rows: Rows, first: int, before: Ints, after: Ints, changed: Ints, ledger: Ledger, totals: Longs2
) -> None:
    for line in changed:
        row, (source, target) = selected(rows, first + line), _move(before, after, line)
        transfer_short(rows, row, row + rows.ahead * (source < 0), source, target, ledger, totals)


@apart
def follow_labels(
    rows: Rows,
    first: int,
    before: Ints,
    after: Ints,
    lines: Ints,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
) -> None:
    """Bring the totals, if any, up to date. `before` is empty on the first pass. `lines` is scratch."""
    changed = lines[: _list_changes(rows, first, before, after, lines) if len(totals) else 0]
    moves = len(totals) * (len(totals) - 1 if len(before) else 1)  # ordering the rows takes a scan for each
    if is_usual(rows, ledger) and rows.features <= STEP:
        return _follow_short(rows, first, before, after, changed, ledger, totals)
    if is_usual(rows, ledger) and 8 * moves <= rows.features:
        return _follow_by_move(rows, first, before, after, changed, ledger, totals)
    for i in range(len(changed)):
        (row, upcoming), (source, target) = walk(rows, first, changed, i), _move(before, after, changed[i])
        transfer(rows, row, upcoming, weight(rows, row), source, target, ledger, totals, point, truth(False))


@inline
def _mask(labels: Ints, first: int, last: int, otherwise: int, masked: Ints) -> None:
    for line in range(unsigned(len(masked))):
        label = labels[line] if len(labels) else -1
        masked[line] = label if (label >= first) & (label < last) else otherwise


@kernel
def follow_by_cluster(
    rows: Rows,
    before: Ints,
    after: Ints,
    k: int,
    ledger: Ledger,
    totals: Longs2,
    point: Doubles,
    turn: Longs,
) -> None:
    """`follow_labels` on totals that all threads share: each claims clusters instead of rows.

    To a claim, all other clusters are one, whose line of totals follows the k real ones.
    """
    old, new, lines = on_stack(np.int32, RUN), on_stack(np.int32, RUN), on_stack(np.int32, RUN)
    share = -(-k // (len(totals) - k))
    for first, last in claims(turn, k, share):
        for start in range(0, len(after), RUN):
            count = min(RUN, len(after) - start)
            _mask(before[start:], first, last, k + first // share, old[:count])
            _mask(after[start:], first, last, k + first // share, new[:count])
            follow_labels(rows, start, old[:count], new[:count], lines, ledger, totals, point)
