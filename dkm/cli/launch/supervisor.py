"""Starting ranks for -n and --hostfile through MPICH's launcher, whose chatter stays out of the output."""

import argparse
import ctypes
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import dkm
from dkm.cli.launch.hostfile import place, read_hosts
from dkm.cli.launch.launchers import OWN_VARIABLE
from dkm.cli.launch.signals import STOP_SIGNALS
from dkm.errors import DkmError, InputError

MOST_RANKS_A_HOST = 1024
PR_SET_PDEATHSIG = 1
KILLED = re.compile(r"RUNNING AT (?P<host>\S+).*EXIT STRING:[^\n]*\(signal (?P<signal>\d+)\)", re.DOTALL)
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
    with subprocess.Popen(
        [*command, sys.executable, "-P", "-m", "dkm", *argv],
        env=_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=(output_end, errors_end),
        start_new_session=True,  # or Ctrl-C would end ssh before the ranks have saved
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    ) as mpiexec:
        _forward_signals(mpiexec)
        try:
            chatter = _relay(mpiexec, output, errors)
        finally:
            mpiexec.kill()
    return _verdict(mpiexec.returncode, chatter, hosts, args.timeout)


def find_mpiexec() -> str:
    """The launcher beside this Python, whether or not its folder is on PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes] + os.get_exec_path()
    if mpiexec := shutil.which("mpiexec.hydra", path=os.pathsep.join(folders)):
        return mpiexec
    raise DkmError("-n and --hostfile need MPICH. Run `pip install mpich`, or start dkm with your own mpirun")


def _environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)}
    env[OWN_VARIABLE] = "1"
    if Path(dkm.__file__).parents[1] == Path.cwd():  # run from a checkout, which -P would hide
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), env.get("PYTHONPATH")]))
    return env


def _die_with_parent() -> None:
    # Ranks that outlived `kill -9` of this process would write beside the next run.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _forward_signals(mpiexec: subprocess.Popen[bytes]) -> None:
    def forward(number: int, frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C ends the job at once
        mpiexec.send_signal(number)

    for number in STOP_SIGNALS:
        signal.signal(number, forward)


def _relay(mpiexec: subprocess.Popen[bytes], output: int, errors: int) -> str:
    """Pass on what the ranks print until the launcher ends. Returns what it printed itself."""
    assert mpiexec.stdout
    chatter = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ, sys.stdout.buffer)
        selector.register(errors, selectors.EVENT_READ, sys.stderr.buffer)
        selector.register(mpiexec.stdout, selectors.EVENT_READ)
        while True:
            ended = mpiexec.poll() is not None
            ready = selector.select(0 if ended else 0.02)
            if ended and not ready:
                return chatter.decode(errors="replace")
            for source, _ in ready:
                if not (data := os.read(source.fd, 1 << 16)):
                    selector.unregister(source.fileobj)
                elif source.data:
                    source.data.write(data)
                    source.data.flush()
                else:
                    chatter += data


def _verdict(status: int, chatter: str, hosts: dict[str, int], timeout: float) -> int:
    """The ranks' exit status. If they could not say themselves what went wrong, the error."""
    if killed := KILLED.search(chatter):
        number = int(killed["signal"])
        if number == signal.SIGALRM:
            raise DkmError(
                f"the ranks could not reach one another within {2 * timeout:g} s (twice --timeout). "
                "Check the hosts' firewalls, or choose the network with UCX_NET_DEVICES"
            )
        cause = "Did the host run out of memory?" if number == signal.SIGKILL else "Check that host."
        raise DkmError(
            f"{_name_killed(chatter, hosts, number)} on {killed['host']} was killed by "
            f"{signal.Signals(number).name}. {cause} The same command resumes from any checkpoint"
        )
    if status in (0, 2, 75) or (status == 1 and "error" not in chatter):
        return status
    complaints = [line for line in chatter.splitlines() if line.strip() and not line.startswith("[mpiexec@")]
    raise DkmError(
        f"the ranks could not be started, or a host was lost: {(complaints or [chatter])[0].strip()}. Each "
        f"host needs ssh without a password, {sys.executable} and the folder {os.getcwd()}"
    )


def _name_killed(chatter: str, hosts: dict[str, int], number: int) -> str:
    codes = re.findall(r"[\d-]+", re.sub(r"\[.*?\]", "", chatter.partition("Exit codes:")[2].split("\n")[0]))
    ranks = [rank for rank, code in enumerate(codes) if int(code) & 0x7F == number]
    return f"rank {ranks[0]}" if len(ranks) == 1 else "a rank"
