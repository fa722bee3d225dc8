"""Kill fits with `kill -9` at random moments, run each again on another rank count, and compare the bits.

With --ranks, also compare one undisturbed fit on that many ranks.
"""

import argparse
import collections
import hashlib
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import psutil

FIT = ["fit", "rows.h5", "-k", "24", "--tol", "0", "--checkpoint-every", "0.02", "-o", "run.h5"]
PATIENCE_SECONDS = 300


def start(folder: Path, ranks: int) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "dkm", *FIT, "-n", str(ranks)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def take_result(folder: Path) -> str:
    with h5py.File(folder / "run.h5") as file:
        parts = [file["centers"][()], file["labels"][()], file["history"][()], file.attrs["inertia"]]
    (folder / "run.h5").unlink()
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def finish(folder: Path, ranks: int) -> tuple[str, str]:
    """The bits of a whole run, and what it printed."""
    job = start(folder, ranks)
    output = job.communicate(timeout=PATIENCE_SECONDS)[0]
    if job.returncode or "damaged" in output or list(folder.glob("*.checkpoint")):
        sys.exit(f"a run on {ranks} ranks went wrong, with status {job.returncode}:\n{output}")
    return take_result(folder), output


def await_checkpoint(folder: Path, job: subprocess.Popen[str]) -> None:
    while job.poll() is None and not any(folder.glob("*.checkpoint")):
        time.sleep(0.005)


def phases(folder: Path) -> tuple[float, float]:
    """The seconds that a run takes to its first checkpoint, and from there to its end."""
    begun, job = time.monotonic(), start(folder, 2)
    await_checkpoint(folder, job)
    middle = time.monotonic()
    job.communicate(timeout=PATIENCE_SECONDS)
    take_result(folder)
    return middle - begun, time.monotonic() - middle


def kill(job: subprocess.Popen[str], everything: bool, chance: random.Random) -> None:
    with suppress(psutil.NoSuchProcess):
        command = psutil.Process(job.pid)
        family = [command, *command.children(recursive=True)]
        ranks = [process for process in family[1:] if process.name() == command.name()] or [command]
        for process in family if everything else [chance.choice(ranks)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    job.communicate(timeout=PATIENCE_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--ranks", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance, outcomes = random.Random(args.seed), collections.Counter[str]()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with h5py.File(folder / "rows.h5", "w") as file:
            file["data"] = np.random.default_rng(0).random((300_000, 8), np.float32)
        expected, _ = finish(folder, 1)
        if args.ranks:
            if finish(folder, args.ranks)[0] != expected:
                sys.exit(f"{args.ranks} ranks gave other bits than one")
            print(f"{args.ranks} ranks gave the same bits as one.")

        starting, saving = phases(folder)
        while outcomes.total() < args.runs:
            before, after = chance.sample([1, 2, 3, 4], 2)
            job = start(folder, before)
            if chance.random() < 0.25:
                time.sleep(chance.uniform(0, starting))
            else:  # most kills come while there is something to lose
                await_checkpoint(folder, job)
                time.sleep(chance.uniform(0, saving))
            kill(job, everything=outcomes.total() % 2 == 0, chance=chance)
            left = [take_result(folder)] if (folder / "run.h5").exists() else []
            bits, output = finish(folder, after)
            if {bits, *left} != {expected}:
                sys.exit(f"other bits after a kill on {before} ranks and a run on {after}")
            if job.returncode:  # or else the kill came too late to count
                outcomes["resumed" if "Resuming" in output else "began anew"] += 1
    print(f"{args.runs} killed runs all ended with the same bits: {dict(outcomes)}")


if __name__ == "__main__":
    main()
