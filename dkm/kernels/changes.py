"""From the old labels of a run of rows to the new ones. Only rows that change cluster touch the totals."""

from dkm.kernels.build import Doubles, Ints, Longs2, inline
from dkm.kernels.lanes import bits, load, lowest_bit, signed, store, unsigned
from dkm.kernels.rows import Rows, fetch_listed, weight
from dkm.kernels.totals import Ledger, transfer

_SCAN = 64  # labels at a time


@inline
def copy(source: Ints, target: Ints) -> None:
    whole = len(target) - len(target) % _SCAN
    for start in range(0, whole, _SCAN):
        store(target, start, load(source, start, _SCAN))
    for line in range(whole, len(target)):
        target[line] = source[line]


@inline
def _list_changes(before: Ints, after: Ints, lines: Ints) -> int:
    count, whole = 0, len(before) - len(before) % _SCAN
    for start in range(0, whole, _SCAN):
        changed = bits(load(before, start, _SCAN) != load(after, start, _SCAN))
        while changed:
            lines[unsigned(count)] = start + lowest_bit(changed)
            count, changed = count + 1, changed & changed - 1
    for line in range(unsigned(whole), unsigned(len(after))):
        lines[unsigned(count)] = line
        count += not len(before) or before[line] != after[line]
    return count


@inline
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
    changed = lines[: _list_changes(before, after, lines) if len(totals) else 0]
    for i in range(len(changed)):
        row, line = fetch_listed(rows, first, changed, i, point), unsigned(changed[i])
        source = signed(before[line]) if len(before) else -1
        transfer(point, weight(rows, row), source, signed(after[line]), ledger, totals)
