"""A real SLURM controller with three nodes. Run by `make test-slurm`."""

import json
import os
import shutil

import pytest
from jobs import NOISE_FIT, OPEN_MPI_AS_ROOT, ROOT, bits, documented, fault, noise, write_rows
from testbeds.lan import Lan, wait_for
from testbeds.slurm import start_slurm

FIT = ("fit", "shards", "-k", 50, "--quiet", "-o", "run.h5")
NOISE_JOB = f"scripts/fit.sbatch shards {' '.join(map(str, NOISE_FIT))} -o run.h5"


@pytest.fixture
def cluster(monkeypatch):
    with Lan(shared_disk=True) as lan:
        for name, value in start_slurm(lan).items():
            monkeypatch.setenv(name, value)
        shutil.copytree(ROOT / "scripts", lan.work / "scripts")
        (lan.work / "shards").mkdir()
        for seed in range(2):
            write_rows(lan.work / "shards" / f"part{seed}.h5", noise(seed=seed))
        yield lan
        for log in sorted(lan.root.glob("slurm/*.log")):
            print(log.name, log.read_text(), sep="\n")  # shown if the test has failed


def alone(cluster, dkm, *options):
    dkm(*options, "-o", "one.h5", cwd=cluster.work)
    return bits(cluster.work / "one.h5")


def submit(cluster, dkm, command, **options):
    return dkm.shell(command, under=cluster.on("pc1"), **options).stdout.split()[-1]


def state(cluster, job):
    """And how often it has been requeued."""
    fields = cluster.run("pc1", f"scontrol show job {job}").split()
    facts = dict(field.split("=", 1) for field in fields if "=" in field)
    return facts["JobState"], int(facts["Restarts"])


def log_of(cluster, job, ending=("COMPLETED", 0)):
    wait_for(lambda: state(cluster, job)[0] not in ("PENDING", "RUNNING", "COMPLETING"), 120)
    log = (cluster.work / f"slurm-{job}.out").read_text()
    assert state(cluster, job) == ending, log
    return log


@pytest.mark.parametrize("interface", ["pmi2", "pmix"])
def test_srun(cluster, dkm, interface):
    command = documented("slurm.md", f"srun --mpi={interface}")
    done = dkm.shell(f"{command} --json", under=cluster.on("pc1"))
    assert [rank["host"] for rank in json.loads(done.stdout)["per_rank"]] == ["pc1", "pc2", "pc3"]
    assert bits(cluster.work / "run.h5") == alone(cluster, dkm, *FIT)


@pytest.mark.parametrize(
    "command", ["dkm {} -n 4", "mpiexec -n 4 dkm {}", "mpirun.openmpi --bind-to none dkm {}"]
)
def test_other_launchers_inside_a_job(cluster, dkm, command):
    command = command.format(" ".join(map(str, FIT)))
    job = submit(cluster, dkm, f"sbatch --ntasks=4 --wrap '{command}'", env=OPEN_MPI_AS_ROOT)
    assert "on 4 ranks (2 hosts" in log_of(cluster, job)
    assert bits(cluster.work / "run.h5") == alone(cluster, dkm, *FIT)


@pytest.mark.parametrize(
    ("launcher", "library", "cure"),
    [("srun", {}, "srun --mpi=pmi2"), ("mpiexec", {"MPI4PY_MPIABI": "openmpi"}, "Unset MPI4PY_MPIABI")],
)
def test_a_mismatch_stops_and_writes_nothing(cluster, dkm, launcher, library, cure):
    done = dkm(*FIT, under=[*cluster.on("pc1"), launcher, "-n", 3], env=library, status=2)
    (message,) = [line for line in done.stderr.splitlines() if not line.startswith("srun:")]
    assert cure in message
    assert sorted(os.listdir(cluster.work)) == ["scripts", "shards"]


def test_the_documented_batch_jobs(cluster, dkm):
    doctor, fit = (documented("slurm.md", "sbatch", name) for name in ("doctor.sbatch", "fit.sbatch"))
    assert "No problems found" in log_of(cluster, submit(cluster, dkm, doctor))
    log_of(cluster, submit(cluster, dkm, fit))
    assert bits(cluster.work / "run.h5") == alone(cluster, dkm, *FIT)


def test_a_job_saves_before_its_time_limit_and_is_requeued(cluster, dkm):
    # The first run stalls until SLURM's own warning comes. The second must not begin anew.
    restarted = "'SLURM_RESTART_COUNT' in os.environ"
    env = fault(f"* iterating 5 {restarted} or sleep(600)", f"* iterating 1 assert not {restarted}")
    job = submit(cluster, dkm, f"sbatch --nodes=3 --ntasks=3 --time=2 {NOISE_JOB}", env=env)
    wait_for(lambda: state(cluster, job) == ("PENDING", 1), 150)
    # A requeued job would wait two minutes, and this one would be warned again at once.
    cluster.run("pc1", f"scontrol update jobid={job} TimeLimit=60 StartTime=now")
    assert "stopped by SIGUSR1, and saved" in log_of(cluster, job, ending=("COMPLETED", 1))
    assert bits(cluster.work / "run.h5") == alone(cluster, dkm, "fit", "shards", *NOISE_FIT)
    assert not list(cluster.work.glob("*.checkpoint"))


def test_a_killed_rank_fails_the_job(cluster, dkm):
    job = submit(cluster, dkm, f"sbatch --ntasks=3 {NOISE_JOB}", env=fault("1 iterating 5 kill('SIGKILL')"))
    assert "task 1: Killed" in log_of(cluster, job, ending=("FAILED", 0))
