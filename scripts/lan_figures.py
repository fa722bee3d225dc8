"""The figures of docs/scaling.md, on three hosts at 100 Mb/s in network namespaces. Needs root."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np
from testbeds.lan import ADDRESSES, Lan

MEGABITS = 100
OVER_LAN = ("--hostfile", "hosts")


def dkm(lan: Lan, *args: object) -> dict[str, Any]:
    """The command's JSON, with its time as a whole process and the bytes that crossed the links."""
    # Without the testbed's UCX_TLS, ranks on one host choose shared memory.
    setting = [] if "--hostfile" in args else ["env", "-u", "UCX_TLS"]
    command = [*lan.on("pc1"), *setting, sys.executable, "-m", "dkm", *map(str, args), "--quiet"]
    before, begun = lan.bytes_sent(), time.perf_counter()
    output = subprocess.check_output(command, text=True)
    measured = {"wall": time.perf_counter() - begun, "wire": lan.bytes_sent() - before}
    return measured | (json.loads(output) if "--json" in args else {})


def deal(lan: Lan, rows: int, k: int) -> None:
    """A site on each host, and all three on the first for the runs over shared memory."""
    dkm(lan, "generate", "--rows", rows, "-d", 16, "-k", k, "--spread", 3, "--sites", 3, "-o", f"{rows}")
    for rank, host in list(enumerate(ADDRESSES))[1:]:
        (lan.disk(host) / f"{rows}").mkdir()
        (lan.disk(host) / f"{rows}/site{rank}.h5").hardlink_to(lan.disk("pc1") / f"{rows}/site{rank}.h5")


def fit(lan: Lan, rows: int, *options: object) -> dict[str, Any]:
    return dkm(lan, "fit", f"{rows}/site{{rank}}.h5", "--json", "-o", "run{rank}.h5", *options)


def fastest(lan: Lan, rows: int, *options: object) -> dict[str, Any]:
    return min((fit(lan, rows, *options) for _ in range(3)), key=lambda run: run["seconds"])


def whole_fits(lan: Lan) -> None:
    deal(lan, rows := 3_000_000, 64)
    for output in ("run{rank}.h5", "run.h5"):
        runs = [
            [fit(lan, rows, "-k", 64, "-o", output, *where) for where in (OVER_LAN, ("-n", 3))]
            for _ in range(3)
        ]
        for clock in ("wall", "seconds"):
            over_lan, in_memory = (statistics.median(run[side][clock] for run in runs) for side in (0, 1))
            ratio = over_lan / in_memory
            print(f"-o {output}, {clock}: LAN {over_lan:.2f} s, one host {in_memory:.2f} s, {ratio:.2f}x")


def methods(lan: Lan) -> None:
    deal(lan, rows := 3_000_000, 64)
    print(f"start-up, as a fit with k = 1: {fit(lan, rows, '-k', 1, *OVER_LAN)['wire'] / 1e6:.2f} MB")
    for name in ("lloyd", "liang-tian", "genlin"):
        run = fit(lan, rows, "-k", 64, "--algorithm", name, *OVER_LAN)
        print(f"{name}: {run['wire'] / 1e6:.2f} MB on the links, {run['iterations']} iterations")


def iterations(lan: Lan) -> None:
    """The difference between a long and a short fit from the same centres."""
    latency = dkm(lan, "doctor", "--json", *OVER_LAN)["latency"]
    print(f"a collective's latency: {latency * 1e3:.2f} ms")
    few, many = 5, 105
    for rows, ks in ((30_000, (16, 64, 256)), (1_000_000, (64,))):
        deal(lan, rows, 1)
        for k in ks:
            np.savetxt(
                lan.disk("pc1") / "start.csv", np.random.default_rng(0).normal(size=(k, 16)), delimiter=","
            )

            def each(*where: object, k: int = k, rows: int = rows) -> dict[str, float]:
                options = ("-k", k, "--init", "start.csv", "--tol", 0, *where, "--max-iter")
                short, long = (fastest(lan, rows, *options, limit) for limit in (few, many))
                steps = long["iterations"] - short["iterations"]
                return {
                    name: (long[name] - short[name]) / steps for name in ("seconds", "wire", "bytes_sent")
                }

            over_lan, compute = each(*OVER_LAN), each("-n", 3)["seconds"]
            message = over_lan["bytes_sent"] / 3
            model = compute + 2 * latency + 2 * (2 / 3) * message * 8 / (MEGABITS * 1e6)
            print(
                f"{rows:,} rows, k = {k}: message {message / 1e3:.1f} kB, "
                f"links {over_lan['wire'] / 1e3:.1f} kB, one host {compute * 1e3:.1f} ms, "
                f"model {model * 1e3:.1f} ms, LAN {over_lan['seconds'] * 1e3:.1f} ms"
            )


def main() -> None:
    parts = {part.__name__: part for part in (whole_fits, methods, iterations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with Lan() as lan:
        lan.set_speed(MEGABITS)
        (lan.disk("pc1") / "hosts").write_text("\n".join(ADDRESSES))
        part(lan)


if __name__ == "__main__":
    main()
