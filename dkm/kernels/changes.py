"""From the old labels of a run of rows to the new ones. Only rows that change cluster touch the totals."""

from dkm.kernels.build import Doubles, Ints, Longs2, apart, inline
from dkm.kernels.lanes import bits, load, lowest_bit, signed, store, truth, unsigned
from dkm.kernels.rows import Rows, walk, weight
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
    changed = lines[: _list_changes(before, after, lines) if len(totals) else 0]
    for i in range(len(changed)):
        (row, upcoming), line = walk(rows, first, changed, i), unsigned(changed[i])
        source, target = signed(before[line]) if len(before) else -1, signed(after[line])
        transfer(rows, row, upcoming, weight(rows, row), source, target, ledger, totals, point, truth(False))
