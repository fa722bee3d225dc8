"""Experiment 3 (Liang & Tian 2010): one PC against four on a 100 Mb/s LAN."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure
from testbeds.lan import Lan

from dkm.report.style import SETTINGS, colours
from experiments.commands import Line, compare, dkm, table, verdict

HOSTS = {f"pc{number}": f"10.99.0.{number}" for number in range(1, 5)}
KILOBYTES = (5, 20, 100, 500, 5_000, 50_000)
PAPER_KILOBYTES, ROW_BYTES, MEGABITS = 500, 16, 100
METHODS = ("centralized", "Dhillon-Modha", "Liang-Tian")
TOOLS = ("ip", "tc", "ssh", "nsenter", "unshare", "setpriv", "/usr/sbin/sshd")


def run(images: Path) -> dict[str, object]:
    with ExitStack() as stack:
        lan = _lan(stack)
        found = {kilobytes: _measure(kilobytes, lan) for kilobytes in KILOBYTES}
        carried = lan and lan.bytes_sent()
    _plot(found, images / "network.png")
    lines = [
        [
            _size(kilobytes),
            *(f"{1000 * line['seconds']:.1f} ({line['iterations']})" for line in of),
            f"{1000 * _gathering(kilobytes):.1f}",
        ]
        for kilobytes, of in found.items()
    ]
    papers = {
        _size(size): [line["seconds"] for line in of] for size, of in found.items() if size <= PAPER_KILOBYTES
    }
    worth = [size for size, of in found.items() if of[1]["seconds"] < of[0]["seconds"] + _gathering(size)]
    return {
        "carried": carried and f"{carried / 1e6:.1f} MB",
        "times": table(["data", *METHODS, "gathering the rows"], lines),
        "beats_one": verdict({size: min(times[1:]) < times[0] for size, times in papers.items()}),
        "beats_other": verdict({size: times[2] < times[1] for size, times in papers.items()}),
        "worth": ", ".join(map(_size, worth)),
    }


def _lan(stack: ExitStack) -> Lan | None:
    """Four hosts in network namespaces, where this machine allows them."""
    if os.geteuid() or not all(map(shutil.which, TOOLS)):
        return None
    try:
        lan = stack.enter_context(Lan(shared_disk=True, addresses=HOSTS))
    except RuntimeError:  # root in a container may still lack the right to make namespaces
        return None
    lan.set_speed(MEGABITS)
    (lan.work / "hosts").write_text("\n".join(HOSTS))
    return lan


def _measure(kilobytes: int, lan: Lan | None) -> list[Line]:
    under, ranks = (lan.on("pc1"), ("--hostfile", "hosts")) if lan else ((), ("-n", len(HOSTS)))
    mixture = ("--rows", kilobytes * 1000 // ROW_BYTES, "-d", 2, "-k", 3, "--dtype", "float64")
    dkm("generate", *mixture, "--sites", len(HOSTS), "-o", "sites", "--replace", under=under)
    options = ("-k", 3, "--normalize", "none", "--init", "random", "--as-published", "--threads", 1)
    sites = ("sites/site{rank}.h5", *ranks, "--share-rows")
    return [
        *compare("sites", *options, "--algorithm", "lloyd", under=under),
        *compare(*sites, *options, "--algorithm", "lloyd,liang-tian", under=under),
    ]


def _gathering(kilobytes: int) -> float:
    """The least seconds in which the other hosts' rows could reach one."""
    return kilobytes * (1 - 1 / len(HOSTS)) * 8 / (1000 * MEGABITS)


def _size(kilobytes: int) -> str:
    return f"{kilobytes} kB" if kilobytes < 1000 else f"{kilobytes // 1000} MB"


def _plot(found: dict[int, list[Line]], path: Path) -> None:
    with style.context(SETTINGS):
        figure = Figure((6.4, 3.4))
        axes = figure.subplots()
        for place, (name, colour) in enumerate(zip(METHODS, colours(3), strict=True)):
            times = [1000 * of[place]["seconds"] for of in found.values()]
            axes.loglog(list(found), times, "o-", color=colour, label=name)
        axes.set_xticks(KILOBYTES, map(_size, KILOBYTES))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.set_ylabel("milliseconds")
        axes.legend(frameon=False)
        figure.savefig(path, dpi=110)
