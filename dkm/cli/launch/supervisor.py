"""Starting ranks for -n and --hostfile through MPICH's launcher, whose chatter stays out of the output."""

import argparse
import math
import os
import selectors
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import dkm
from dkm.cli.launch.hostfile import own_address, place, read_hosts
from dkm.cli.launch.launchers import OWN_VARIABLE
from dkm.cli.launch.signals import STOP_SIGNALS, die_with_parent
from dkm.cli.launch.verdict import OBITUARY, verdict
from dkm.errors import DkmError, InputError

MOST_RANKS_A_HOST = 1024
# Settings for another launcher or library, which would mislead these ranks.
FOREIGN_VARIABLES = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MPI4PY_MPIABI", "MPI4PY_LIBMPI")


def supervise(args: argparse.Namespace, argv: list[str]) -> int:
    hosts = place(read_hosts(args.hostfile), args.ranks) if args.hostfile else {}
    if max(hosts.values(), default=args.ranks) > MOST_RANKS_A_HOST and "SLURM_JOB_ID" not in os.environ:
        raise InputError(
            f"at most {MOST_RANKS_A_HOST} ranks can start on a host. One for each core is enough"
        )
    (output, output_end), (errors, errors_end) = os.pipe(), os.pipe()
    command = [find_mpiexec(), "-print-all-exitcodes", "-n", str(args.ranks or sum(hosts.values()))]
    command += ["-outfile-pattern", f"/dev/fd/{output_end}", "-errfile-pattern", f"/dev/fd/{errors_end}"]
    if hosts:
        command += ["-hosts", ",".join(f"{host}:{count}" for host, count in hosts.items())]
        if "HYDRA_IFACE" not in os.environ and (address := own_address(hosts)):
            command += ["-localhost", address]  # the other hosts need not know this one's name
    with subprocess.Popen(
        [*command, sys.executable, "-P", "-m", "dkm", *argv],
        env=(_ssh_options(args.timeout) if hosts else {}) | environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=(output_end, errors_end),
        start_new_session=True,  # or Ctrl-C would end ssh before the ranks have saved
        preexec_fn=die_with_parent,
    ) as mpiexec:
        _forward_signals(mpiexec)
        try:
            chatter, dead = _relay(mpiexec, output, errors)
        finally:
            mpiexec.kill()
    return verdict(mpiexec.returncode, chatter, dead[0] if dead else None, args.timeout)


def find_mpiexec() -> str:
    """The launcher beside this Python, whether or not its folder is on PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes] + os.get_exec_path()
    if mpiexec := shutil.which("mpiexec.hydra", path=os.pathsep.join(folders)):
        return mpiexec
    raise DkmError("-n and --hostfile need MPICH. Run `pip install mpich`, or start dkm with your own mpirun")


def environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)}
    env[OWN_VARIABLE] = "1"
    if Path(dkm.__file__).parents[1] == Path.cwd():  # run from a checkout, which -P would hide
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), env.get("PYTHONPATH")]))
    return env


def _ssh_options(timeout: float) -> dict[str, str]:
    """ssh must neither ask a question that nobody sees, nor outlive a host that is cut off."""
    if "SLURM_JOB_ID" in os.environ:  # the launcher then uses srun
        return {}
    patience = math.ceil(timeout)
    options = f"-oBatchMode=yes -oConnectTimeout={patience} -oServerAliveInterval={patience}"
    return {"HYDRA_LAUNCHER_EXTRA_ARGS": options}


def _forward_signals(mpiexec: subprocess.Popen[bytes]) -> None:
    def forward(number: int, frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C ends the job at once
        mpiexec.send_signal(number)

    for number in STOP_SIGNALS:
        signal.signal(number, forward)


def _relay(mpiexec: subprocess.Popen[bytes], output: int, errors: int) -> tuple[str, list[int]]:
    """Pass on what the ranks print until the launcher ends. Gives its own words, and who ended in turn."""
    assert mpiexec.stdout
    chatter, dead = bytearray(), list[int]()
    with selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ, sys.stdout.buffer)
        selector.register(errors, selectors.EVENT_READ, sys.stderr.buffer)
        selector.register(mpiexec.stdout, selectors.EVENT_READ)
        while True:
            ended = mpiexec.poll() is not None
            ready = selector.select(0 if ended else 0.02)
            if ended and not ready:
                return chatter.decode(errors="replace"), dead
            for source, _ in ready:
                if not (data := os.read(source.fd, 1 << 16)):
                    selector.unregister(source.fileobj)
                elif source.data:
                    dead += map(int, OBITUARY.findall(data))
                    source.data.write(OBITUARY.sub(b"", data))
                    source.data.flush()
                else:
                    chatter += data
