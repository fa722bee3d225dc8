"""With this folder on PYTHONPATH, FAULT="RANK STAGE STEP STATEMENT" runs a statement at that point of a fit.

Several faults are separated by "|". RANK may be "*".
"""

import os
import signal
import time
from pathlib import Path

from dkm.cli.progress import Progress
from dkm.errors import InputError

RANK = os.environ.get("PMI_RANK", "0")
FAULTS = [fault.split(maxsplit=3) for fault in os.environ["FAULT"].split("|")]
real_tick = Progress.tick


def kill(name):
    os.kill(os.getpid(), signal.Signals[name])


def pause():
    """Until the test removes the file that says so."""
    Path("paused").touch()
    while Path("paused").exists():
        time.sleep(0.02)


def tick(self, stage, done=0, limit=None):
    for rank, faulty_stage, step, statement in FAULTS:
        if rank in ("*", RANK) and (stage, done) == (faulty_stage, int(step)):
            exec(
                statement,
                {"kill": kill, "pause": pause, "sleep": time.sleep, "InputError": InputError, "os": os},
            )
    real_tick(self, stage, done, limit)


Progress.tick = tick
