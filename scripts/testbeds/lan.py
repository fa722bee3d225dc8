"""Three PCs on a switch, each with its own name, address, disk and ssh server."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

ADDRESSES = {"pc1": "10.99.0.1", "pc2": "10.99.0.2", "pc3": "10.99.0.3"}
# Left alone, UCX sees one kernel and sends everything through shared memory instead of the links.
ENVIRONMENT = {"UCX_TLS": "tcp,self"}

BOOT = """
hostname {name}
mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd
mount --bind {root}/{name}.hosts /etc/hosts
mount -t tmpfs tmpfs /dev/shm
mount --bind {root}/passwd /etc/passwd
mount --bind {disk} {root}/work
exec /usr/sbin/sshd -D -f {root}/sshd_config -E {root}/{name}.log
"""


def wait_for(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {seconds} s")
        time.sleep(0.02)


class Lan:
    """Every host works in the folder `work`, where it sees its own `disk(host)`."""

    def __init__(self, shared_disk: bool = False, addresses: dict[str, str] = ADDRESSES) -> None:
        self.addresses = addresses
        self.root = Path(tempfile.mkdtemp(prefix="dkm-lan-"))
        self.work = self.root / "work"
        self._shared_disk = shared_disk
        self._machines: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> "Lan":
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a time-out tears it down too
        try:
            self._configure()
            self._power_on("switch", "exec sleep infinity")
            self.run("switch", "ip link add bridge0 up type bridge")
            for name in self.addresses:
                self._power_on(name, BOOT.format(name=name, root=self.root, disk=self.disk(name)))
                self._plug_in(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name, machine in self._machines.items():
            for process in self.processes(name):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            machine.kill()
            machine.wait()
        shutil.rmtree(self.root)

    def disk(self, host: str) -> Path:
        return self.work if self._shared_disk else self.root / host

    def on(self, host: str) -> list[str]:
        """The words that make a command run on a host."""
        enter = ["nsenter", "--net", "--uts", "--mount", "--target", str(self._machines[host].pid)]
        return [
            *enter,
            "env",
            "-C",
            str(self.work),
            *(f"{name}={text}" for name, text in ENVIRONMENT.items()),
        ]

    def run(self, host: str, script: str) -> str:
        return subprocess.check_output([*self.on(host), "sh", "-ec", script], text=True, timeout=60)

    def processes(self, host: str) -> list[psutil.Process]:
        network = _network_of(self._machines[host].pid)
        if network in (None, _network_of(os.getpid())):
            return []
        return [process for process in psutil.process_iter(["name"]) if _network_of(process.pid) == network]

    def set_speed(self, megabits: float) -> None:
        """Of every link, in each direction. The bucket holds two frames, so short bursts are no faster."""
        shape = f"root tbf rate {megabits}mbit burst 3100 limit 4mb"
        for name in self.addresses:
            self.run(name, f"tc qdisc replace dev eth0 {shape}")
            self.run("switch", f"tc qdisc replace dev {name} {shape}")

    def set_cable(self, host: str, connected: bool) -> None:
        """Frames vanish in the switch, so neither end is told."""
        self.run("switch", f"ip link set {host} {'master bridge0' if connected else 'nomaster'}")

    def bytes_sent(self) -> int:
        """By all hosts so far, as their interfaces count."""
        lines = Path(f"/proc/{self._machines['switch'].pid}/net/dev").read_text().splitlines()
        counters = (line.replace(":", " ").split() for line in lines)
        return sum(int(received) for port, received, *_ in counters if port in self.addresses)

    def _configure(self) -> None:
        keys = self.root / ".ssh"
        for folder in {keys, self.work, *map(self.disk, self.addresses)}:
            folder.mkdir()
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / "id_ed25519"], check=True)
        public = (keys / "id_ed25519.pub").read_text()
        (keys / "authorized_keys").write_text(public)
        (keys / "known_hosts").write_text(f"* {public}")
        (keys / "config").write_text("IdentityAgent none\n")
        # A home of its own keeps the real root's keys and start-up files out of it.
        (self.root / "passwd").write_text(
            f"root:*:0:0::{self.root}:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
        )
        (self.root / "sshd_config").write_text(
            f"HostKey {keys}/id_ed25519\nStrictModes no\nPasswordAuthentication no\nPidFile none\n"
        )
        for name in self.addresses:
            # As on Debian, a PC's own name means a loopback address. SLURM cannot work with that.
            known = self.addresses if self._shared_disk else self.addresses | {name: "127.0.1.1"}
            lines = [f"{address} {host}\n" for host, address in {"localhost": "127.0.0.1", **known}.items()]
            (self.root / f"{name}.hosts").write_text("".join(lines))

    def _power_on(self, name: str, boot: str) -> None:
        """The namespaces have no names, so they vanish with their last process."""
        isolate = ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--uts", "--mount"]
        machine = self._machines[name] = subprocess.Popen([*isolate, "sh", "-ec", boot])
        wait_for(
            lambda: machine.poll() is not None or psutil.Process(machine.pid).name() in ("sshd", "sleep")
        )
        if machine.poll() is not None:
            raise RuntimeError(f"{name} did not boot. The testbeds need root and the packages in .ci/run")

    def _plug_in(self, name: str) -> None:
        cable = f"ip link add {name} up type veth peer name eth0 netns {self._machines[name].pid}"
        self.run("switch", cable)
        self.set_cable(name, connected=True)
        self.run(
            name, f"ip link set lo up; ip address add {self.addresses[name]}/24 dev eth0; ip link set eth0 up"
        )
        wait_for(lambda: self.run(name, "ss -Hltn sport = 22"))


def _network_of(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return None
