"""Run the five experiments of the papers behind dkm, and write them up as experiments.md.

python scripts/reproduce.py DATA [-o build/reproduce] [--only 1 4]
"""

import argparse
import contextlib
import os
import platform
import sys
import tempfile
from pathlib import Path

import jinja2
import psutil
from experiments import network, outliers, regions, uci


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the UCI files, or the one above it")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/reproduce"), help="a folder")
    parser.add_argument("--only", type=int, nargs="+", choices=range(1, 6), default=range(1, 6))
    args = parser.parse_args()
    data = uci.folder(args.data.expanduser().resolve(), set(args.only))
    images = args.output.resolve() / "images"
    images.mkdir(parents=True, exist_ok=True)
    experiments = {
        "uci": ({1, 2}, lambda: uci.run(data)),
        "network": ({3}, lambda: network.run(images)),
        "regions": ({4}, lambda: regions.run(data, images)),
        "outliers": ({5}, outliers.run),
    }
    found, busy = {}, psutil.cpu_percent(interval=1) > 40
    for name, (numbers, run) in experiments.items():
        if numbers & set(args.only):
            print(f"Experiment {' and '.join(map(str, sorted(numbers)))}", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                found[name] = run()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "experiments"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    page = templates.get_template("page.md.jinja").render(found, machine=machine(), busy=busy)
    (args.output / "experiments.md").write_text(page, "utf-8")
    print(f"{page}\nWrote {args.output / 'experiments.md'}")


def machine() -> str:
    about = Path("/proc/cpuinfo")
    names = (
        [line for line in about.read_text().splitlines() if "model name" in line] if about.exists() else []
    )
    name = names[0].partition(":")[2].strip() if names else platform.machine()
    return f"{os.cpu_count()} cores ({name})"


if __name__ == "__main__":
    main()
