"""Each plot of the report, as a matplotlib figure."""

import numpy as np
from matplotlib import style as styles
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from dkm.choice import CLEAR, MEASURES, Sweep
from dkm.params import MEDOID_ALGORITHMS
from dkm.report.scene import Scene, Sites
from dkm.report.style import ACCENT, INK, MARK, MUTED, SETTINGS, WIDTH, colours, short

MOST_PANELS = 12
_MOST_NUMBERED = 60  # centres that have room for their numbers
_MOST_SHAPES = 250  # in one plot; more are drawn as pixels, to keep the page small


def draw(scene: Scene) -> dict[str, Figure]:
    """Those that apply, by name."""
    with styles.context(["default", SETTINGS]):
        figures = {"clusters": _clusters(scene), "profiles": _profiles(scene), "sizes": _sizes(scene)}
        if scene.sites:
            figures |= {"sites": _sites(scene, scene.sites), "sizes-by-site": _sizes_by_site(scene.sites)}
        if scene.result.sweep:
            figures["k-curve"] = _k_curve(scene.result.sweep)
        if len(scene.result.fit.history):
            figures["convergence"] = _convergence(scene)
    return figures


def _clusters(scene: Scene) -> Figure:
    low = scene.k < 10 and (len(scene.features) == 1 or not scene.sample)
    figure = Figure((WIDTH, 3.8 if low else 6))
    axes = figure.subplots()
    _scatter(axes, scene, np.ones(len(scene.plane.rows), bool), scene.result.fit.sizes, small=False)
    axes.set(xlabel=short(scene.plane.titles[0], 70), ylabel=short(scene.plane.titles[1], 50))
    return figure


def _sites(scene: Scene, sites: Sites) -> Figure:
    figure, panels = _panels(min(len(sites.names), MOST_PANELS), 2.9, sharex=True, sharey=True)
    numbers = scene.sample.numbers if scene.sample else None
    for axes, name, (start, stop), sizes in zip(panels, *sites, strict=False):
        shown = (
            np.zeros(len(scene.plane.rows), bool)
            if numbers is None
            else (start <= numbers) & (numbers < stop)
        )
        _scatter(axes, scene, shown, sizes, small=True)
        axes.set_title(f"{short(name, 22)}: {sizes.sum():,} rows")
        axes.locator_params(nbins=4)
    return figure


def _scatter(axes: Axes, scene: Scene, shown: np.ndarray, sizes: np.ndarray, small: bool) -> None:
    """The shown rows under the centres. Without rows to show it, a centre's area tells its size."""
    plane, palette, k = scene.plane, colours(scene.k), scene.k
    scale, numbered = (0.65, k <= _MOST_NUMBERED // 5) if small else (1.0, k <= _MOST_NUMBERED)
    areas = np.full(k, scale * (230 if k <= 20 else 150) if numbered else scale**2 * np.clip(6000 / k, 4, 40))
    if scene.sample and shown.any():
        (x, y), dots = plane.rows[shown].T, palette[scene.sample.labels[shown]]
        area = np.interp(len(x), (200, 5000), (28, 7))
        axes.scatter(x, y, scale * area, dots, alpha=0.6, lw=0, rasterized=True)
    else:
        largest = (scene.sites.sizes if scene.sites and small else sizes).max()
        areas *= np.maximum(4 * sizes / largest, 0.8 if numbered else 0.3)
    (x, y), held = plane.centres.T, sizes[:, None] > 0
    faces, edges = np.where(held, palette, 1.0), np.where(held, 0.12, palette).tolist()
    many = k * (MOST_PANELS if small else 1) > _MOST_SHAPES
    axes.scatter(x, y, areas, faces, edgecolors=edges, lw=0.9 if numbered else 0.5, rasterized=many)
    for number in range(k if numbered else 0):
        font = {"color": "white" if sizes[number] else MUTED, "size": 8 if k <= 20 else 7, "weight": "bold"}
        axes.text(x[number], y[number], str(number), font, ha="center", va="center_baseline")
    axes.margins(0.08 if shown.any() else 0.16)
    if len(scene.features) == 1 and not plane.projected:
        _cluster_axis(axes, k)


def _profiles(scene: Scene) -> Figure:
    features, k = scene.telling[:MOST_PANELS], scene.k
    figure, panels = _panels(len(features), min(1.0 + 0.17 * k, 3.2), sharey=True)
    for axes, feature in zip(panels, features, strict=True):
        centres, many = scene.result.fit.model.centres[:, feature], k * len(features) > _MOST_SHAPES
        mean = scene.shares @ centres
        axes.axvline(mean, color=MUTED, lw=0.8)
        axes.hlines(range(k), mean, centres, colours(k).tolist(), lw=min(2, 60 / k + 0.2), rasterized=many)
        axes.scatter(centres, range(k), min(45, 600 / k + 1), colours(k), lw=0, zorder=3, rasterized=many)
        axes.set_title(short(scene.features[feature], 28))
        axes.locator_params("x", nbins=4)
        axes.margins(x=0.1)
        _cluster_axis(axes, k)
    figure.supylabel("cluster", color=MUTED, size=9)
    return figure


def _sizes(scene: Scene) -> Figure:
    figure, sizes = Figure((WIDTH / 2, 2.8)), scene.result.fit.sizes
    axes = figure.subplots()
    if scene.k <= _MOST_NUMBERED:
        axes.bar(range(scene.k), sizes, color=colours(scene.k))
    else:
        axes.stairs(sizes, np.arange(scene.k + 1) - 0.5, fill=True, color=ACCENT, rasterized=True)
    axes.set(xlabel="cluster", ylabel="rows", title="Sizes")
    axes.xaxis.set_major_locator(_whole_numbers())
    axes.yaxis.set(major_locator=_whole_numbers(5), major_formatter=StrMethodFormatter("{x:,.0f}"))
    axes.grid(False, axis="x")
    return figure


def _sizes_by_site(sites: Sites) -> Figure:
    count, k = sites.sizes.shape
    figure = Figure((WIDTH, min(0.8 + 0.34 * count, 6)))
    axes = figure.subplots()
    image = axes.imshow(sites.sizes, "Blues", aspect="auto", vmin=0, interpolation="nearest")
    if count <= 16 and k * (len(f"{sites.sizes.max():,}") + 2) <= 120:
        for (site, cluster), size in np.ndenumerate(sites.sizes):
            ink = "white" if size > 0.6 * sites.sizes.max() else INK if size else MUTED
            axes.text(cluster, site, f"{size:,}", color=ink, ha="center", va="center")
    else:
        figure.colorbar(image, label="rows", pad=0.015, ticks=_whole_numbers(4)).outline.set(visible=False)
    named = range(0, count, 1 + count // 25)
    axes.set_yticks(named, [short(sites.names[site]) for site in named])
    axes.xaxis.set_major_locator(_whole_numbers(20))
    axes.set(xlabel="cluster", frame_on=False)
    axes.grid(False)
    return figure


def _k_curve(sweep: Sweep) -> Figure:
    hints = {"inertia": "", "davies_bouldin": " (lower is better)", "separation": f" (clear above {CLEAR})"}
    figure, panels = _panels(1 + len(MEASURES), 2.4)
    for axes, (name, title) in zip(panels, {"inertia": "inertia", **MEASURES}.items(), strict=True):
        values = getattr(sweep, name)
        axes.axvline(sweep.chosen, color=MUTED, lw=1, ls="--")
        axes.plot(sweep.k, values, color=ACCENT, marker="o" if len(values) <= 60 else "", ms=3.5)
        axes.update_datalim([(k, CLEAR) for k in sweep.k], updatey=False)
        voted = sweep.k == sweep.votes.get(name)
        axes.plot(sweep.k[voted], values[voted], "o", color=MARK, ms=7)
        axes.set(title=title[0].upper() + title[1:] + hints.get(name, " (higher is better)"), xlabel="k")
        axes.xaxis.set_major_locator(_whole_numbers(8))
        if name == "separation":
            axes.axhline(CLEAR, color=MUTED, lw=0.8)
    return figure


def _convergence(scene: Scene) -> Figure:
    figure, fit = Figure((WIDTH / 2, 2.8)), scene.result.fit
    history = np.where(
        fit.history > 1e-20 * fit.inertia / fit.sizes.sum(), fit.history, 0
    )  # or it is rounding
    axes, medoids = figure.subplots(), fit.model.params.algorithm in MEDOID_ALGORITHMS
    axes.plot(
        range(1, len(history) + 1),
        history,
        color=ACCENT,
        marker="o" if len(history) <= 60 else "",
        ms=4,
        clip_on=False,
    )
    moves = history[history > 0]
    if not medoids and len(moves) and moves.max() > 100 * moves.min():
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.minorticks_off()
    elif not medoids:
        axes.set_ylim(0, 1.1 * history.max() or 1)
    axes.set(
        xlabel="iteration", ylabel="cost" if medoids else "squared move of the centres", title="Convergence"
    )
    if not medoids and not len(moves):
        axes.text(1, 0.5, "The start had already settled.", color=MUTED, ha="center", backgroundcolor="white")
    axes.set_xlim(0.5, len(history) + 0.5)
    axes.xaxis.set_major_locator(_whole_numbers())
    return figure


def _panels(
    count: int, height: float, sharex: bool = False, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    columns = count if count <= 4 else 3 if count in (5, 6, 9) else 4
    rows = -(-count // columns)
    figure = Figure((WIDTH, rows * height))
    panels = figure.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False).ravel().tolist()
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _cluster_axis(axes: Axes, k: int) -> None:
    axes.set_ylim(k - 0.4, -0.6)
    axes.yaxis.set_major_locator(_whole_numbers())
    axes.grid(False, axis="y")


def _whole_numbers(most: int = 12) -> MaxNLocator:
    return MaxNLocator(most, integer=True, min_n_ticks=1, steps=(1, 2, 5, 10))
