"""Which site each row goes to, when one table is divided."""

from collections.abc import Iterator

import numpy as np

_BLOCK_ROWS = 1 << 18
Assignments = Iterator[tuple[slice, np.ndarray]]


def even_edges(rows: int, sites: int) -> np.ndarray:
    """The first row of each site, and then the row count."""
    return np.array([-(-rows * site // sites) for site in range(sites + 1)])


def site_at(positions: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges, positions, side="right") - 1


def in_blocks(rows: int, sites: int) -> Assignments:
    edges = even_edges(rows, sites)
    for span in _spans(rows):
        yield span, site_at(np.arange(span.start, span.stop), edges)


def shuffled(rows: int, sites: int, seed: int) -> Assignments:
    """Each run of rows is dealt out evenly, so the sites' sizes differ by one at most."""
    random = np.random.default_rng(seed)
    for span in _spans(rows):
        yield span, random.permutation(np.arange(span.start, span.stop) % sites)


def by_class(classes: np.ndarray, class_count: int, sites: int) -> Assignments:
    """Cut the rows, as if sorted by class, into runs. Rows of unknown class come first."""
    counts = np.zeros(class_count + 1, np.int64)
    for span in _spans(len(classes)):
        np.add.at(counts, classes[span] + 1, 1)
    edges = _class_edges(counts, sites)
    next_position = np.cumsum(counts) - counts
    for span in _spans(len(classes)):
        codes = classes[span] + 1
        order = np.argsort(codes, kind="stable")
        ordered = codes[order]
        positions = np.empty(len(codes), np.int64)
        positions[order] = next_position[ordered] + np.arange(len(codes)) - np.searchsorted(ordered, ordered)
        np.add.at(next_position, codes, 1)
        yield span, site_at(positions, edges)


def _class_edges(counts: np.ndarray, sites: int) -> np.ndarray:
    """Classes stay whole if there are enough of them to give every site one."""
    ends = np.cumsum(counts[counts > 0])
    edges = even_edges(int(ends[-1]), sites)
    if len(ends) >= sites:
        taken = 0
        for site in range(1, sites):
            choices = ends[taken : len(ends) - (sites - site)]
            taken += int(np.abs(choices - edges[site]).argmin()) + 1
            edges[site] = ends[taken - 1]
    return edges


def _spans(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK_ROWS, rows)) for start in range(0, rows, _BLOCK_ROWS))
