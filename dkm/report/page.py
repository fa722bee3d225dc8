"""The report's page: plots and tables in a template that escapes all text."""

from collections.abc import Callable
from typing import NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import dkm
from dkm.choice import silhouette_basis
from dkm.report import files
from dkm.report.plots import MOST_PANELS
from dkm.report.scene import Scene
from dkm.report.style import colours

_MOST_CLUSTERS, _MOST_CELLS, _MOST_CLASSES = 500, 12_000, 40
_PLOT_BYTES = 700_000
_SHADES = 4  # on each side of the mean, as in page.css


class Wording(NamedTuple):
    """What the page says just as the terminal does."""

    title: str
    facts: list[tuple[str, str]]
    about_clusters: list[list[str]]  # columns, each headed by its first cell
    coordinates: Callable[[np.ndarray], list[str]]
    plain: Callable[[str], str]  # spells out what cannot be printed


class Grid(NamedTuple):
    """A table with a line a cluster. A cell is its text and its shade."""

    titles: list[str]
    lines: list[list[tuple[str, int]]]
    of: int  # the columns that there would be without a limit


def render(scene: Scene, figures: dict[str, Figure], wording: Wording) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dkm.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"plain": wording.plain, "grouped": "{:,}".format}
    sweep, shown = scene.result.sweep, min(scene.k, _MOST_CLUSTERS)
    return templates.get_template("page.html").render(
        mark=files.MARK,
        version=dkm.__version__,
        scene=scene,
        wording=wording,
        plots={name: _inline(figure) for name, figure in figures.items()},
        most_panels=MOST_PANELS,
        colours=list(map(to_hex, colours(shown))),
        centres=_centres(scene, shown, wording),
        classes=_classes(scene, shown),
        silhouette=sweep and silhouette_basis(sweep.silhouette_method, sweep.silhouette_rows),
    )


def _inline(figure: Figure) -> Markup:
    """matplotlib has escaped the text in it. The dots of a busy plot are coarser, to keep the page small."""
    for dpi in (150, 100, 65, 45):
        document = files.image(figure, "svg", dpi, marked=False).decode()
        if len(document) <= _PLOT_BYTES:
            break
    return Markup(document[document.index("<svg") :])


def _centres(scene: Scene, shown: int, wording: Wording) -> Grid:
    features = np.sort(scene.telling[: _MOST_CELLS // shown])
    offsets = scene.offsets[:shown, features]
    shades = np.rint(_SHADES * offsets / np.maximum(np.abs(offsets).max(axis=0), np.finfo(float).tiny))
    columns = [wording.coordinates(scene.result.fit.model.centres[:shown, feature]) for feature in features]
    return Grid(
        [scene.features[feature] for feature in features], _lines(columns, shades), len(scene.features)
    )


def _classes(scene: Scene, shown: int) -> Grid | None:
    if not (classes := scene.result.classes) or not classes.table.any():
        return None
    largest = np.sort(np.argsort(-classes.table.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts = classes.table[largest, :shown]
    shades = -np.ceil(_SHADES * counts / np.maximum(classes.table[:, :shown].sum(axis=0), 1)).T
    columns = [[f"{count:,}" if count else "·" for count in column] for column in counts]
    return Grid([classes.names[number] for number in largest], _lines(columns, shades), len(classes.names))


def _lines(columns: list[list[str]], shades: np.ndarray) -> list[list[tuple[str, int]]]:
    lines = zip(zip(*columns, strict=True), shades.astype(int).tolist(), strict=True)
    return [list(zip(texts, levels, strict=True)) for texts, levels in lines]
