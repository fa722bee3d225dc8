"""A real SLURM controller and three nodes, on the PCs of a LAN with a shared disk."""

import os

from testbeds.lan import ADDRESSES, Lan, wait_for

CONFIGURATION = """
ClusterName=dkm
SlurmctldHost=pc1
SlurmUser=root
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmctldLogFile={folder}/controller.log
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true

# Jobs get no cgroups or cores of their own: the nodes only pretend to have these.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
NodeName=pc[1-3] CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES

SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=3
TmpFS={folder}/%n
"""


def start_slurm(lan: Lan) -> dict[str, str]:
    """Gives the variables that SLURM's commands need. The daemons end with the LAN."""
    folder = lan.root / "slurm"
    for name in ADDRESSES:
        (folder / name).mkdir(parents=True)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # unused, but slurmd must not guess
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(64))

    setting = f"SLURM_CONF={folder}/slurm.conf"
    for name in ADDRESSES:
        # One munged for all would take a message that goes to several nodes for a replay.
        files = " ".join(f"--{kind}-file=/run/munge/{kind}" for kind in ("pid", "log", "seed"))
        lan.run(name, f"mkdir -m 755 /run/munge; munged --key-file={folder}/munge.key {files}")
    lan.run("pc1", f"{setting} slurmctld")
    for name in ADDRESSES:
        lan.run(name, f"{setting} slurmd")
    wait_for(lambda: lan.run("pc1", f"{setting} sinfo --noheader --format=%t").split() == ["idle"])
    return {"SLURM_CONF": f"{folder}/slurm.conf"}
