"""Three PCs at 100 Mb/s, reached over real ssh, each seeing only its own disk. Run by `make test-lan`."""

import json
import shutil

import numpy as np
import pytest
from jobs import NOISE_FIT, OPEN_MPI_AS_ROOT, ROOT, bits, documented, fault, noise, the_message, write_rows
from testbeds.lan import ADDRESSES, Lan, wait_for

FIT = ("fit", "site{rank}.h5", "--hostfile", "hostfiles/lan", "-o", "run.h5")


@pytest.fixture
def lan():
    with Lan() as network:
        network.set_speed(100)
        shutil.copytree(ROOT / "hostfiles", network.disk("pc1") / "hostfiles")
        yield network


@pytest.fixture
def pooled(lan, dkm, tmp_path):
    """Puts the rows on the hosts. Gives the bits of one process on all of them."""

    def fit(rows, *options):
        deal(lan, rows)
        write_rows(tmp_path / "pooled.h5", rows)
        dkm("fit", "pooled.h5", *options, "-o", "one.h5")
        return bits(tmp_path / "one.h5")

    return fit


def deal(lan, rows):
    parts = np.split(rows, [len(rows) // 5, len(rows) // 2])
    for rank, host in enumerate(ADDRESSES):
        write_rows(lan.disk(host) / f"site{rank}.h5", parts[rank])


def traffic(lan, dkm, *options):
    """Bytes through the interfaces, and the summary. Labels stay on their sites."""
    before = lan.bytes_sent()
    summary = json.loads(dkm(*FIT, "-o", "run{rank}.h5", "--json", *options, under=lan.on("pc1")).stdout)
    return lan.bytes_sent() - before, summary


def test_the_documented_session(lan, dkm, pooled):
    def run(*about):
        return dkm.shell(documented("lan.md", *about), under=lan.on("pc1"))

    expected = pooled(noise(6000), "-k", 50)
    report = run("dkm doctor").stdout
    speeds = [float(line.split()[-2]) for line in report.splitlines() if line.endswith("Mb/s")]
    assert "No problems found" in report
    assert len(speeds) == 2

    run("dkm fit", "run.h5")
    assert bits(lan.disk("pc1") / "run.h5") == expected
    assert [path.name for path in lan.disk("pc2").iterdir()] == ["site1.h5"]

    run("dkm fit", "run{rank}.h5")
    labels = [bits(lan.disk(host) / f"run{rank}.h5")[1] for rank, host in enumerate(ADDRESSES)]
    assert b"".join(labels) == expected[1]


def test_open_mpi(lan, dkm, pooled):
    expected = pooled(noise(6000), "-k", 50)
    command = documented("lan.md", "mpirun").replace("mpirun", "mpirun.openmpi -x PYTHONPATH", 1)
    dkm.shell(command, under=lan.on("pc1"), env=OPEN_MPI_AS_ROOT)
    assert bits(lan.disk("pc1") / "run.h5") == expected


def test_the_collectives_over_tcp(lan, dkm, mpiexec):
    program = ("-m", "mpi4py", "-m", "pytest", "-xq", "--with-mpi", "-p", "no:cacheprovider")
    under = [*lan.on("pc1"), *mpiexec(3), "-f", "hostfiles/lan"]
    ring = {"MPIR_CVAR_IALLREDUCE_INTRA_ALGORITHM": "tsp_ring"}
    done = dkm(ROOT / "tests/mpi/test_comm.py", program=program, under=under, env=ring)
    assert done.stdout.count(" passed") == 3


def test_traffic_does_not_grow_with_the_rows(lan, dkm):
    def per_iteration(rows):
        deal(lan, noise(rows, 16))
        options = ("-k", 64, "--init", "start.csv", "--tol", 0, "--max-iter")
        (few, _), (many, summary) = (traffic(lan, dkm, *options, limit) for limit in (2, 22))
        assert summary["iterations"] == 22
        return (many - few) / 20

    np.savetxt(lan.disk("pc1") / "start.csv", noise(64, 16, seed=1), delimiter=",")
    small, large = per_iteration(20_000), per_iteration(400_000)
    assert small > 64 * 16 * 8  # the totals really cross the links
    assert large == pytest.approx(small, rel=0.1)


def test_all_three_methods_run_and_genlin_sends_least(lan, dkm):
    deal(lan, noise(30_000, 16))
    names = ("lloyd", "liang-tian", "genlin")
    sent, summaries = zip(*(traffic(lan, dkm, "-k", 32, "--algorithm", name) for name in names), strict=True)
    assert sent[2] < sent[0] / 10
    assert [one["inertia"] for one in summaries] == pytest.approx([summaries[0]["inertia"]] * 3, rel=0.1)


def test_a_cut_link_ends_the_job_and_the_same_command_resumes(lan, dkm, pooled):
    expected = pooled(noise(), *NOISE_FIT)
    command = (*FIT, *NOISE_FIT, "--checkpoint-every", 0, "--timeout", 5)
    job = dkm.start(*command, under=lan.on("pc1"), env=fault("0 iterating 5 pause()"))
    wait_for((lan.disk("pc1") / "paused").exists)
    lan.set_cable("pc3", connected=False)
    (lan.disk("pc1") / "paused").unlink()
    assert "nothing heard from rank 2 on pc3 for 5 s" in the_message(dkm.finish(job, status=1, timeout=40))
    wait_for(lambda: not any("python" in process.info["name"] for process in lan.processes("pc3")))

    lan.set_cable("pc3", connected=True)
    dkm(*command, under=lan.on("pc1"), env=fault("* iterating 1 raise InputError('started afresh')"))
    assert bits(lan.disk("pc1") / "run.h5") == expected


def test_a_signal_crosses_ssh(lan, dkm):
    deal(lan, noise())
    job = dkm.start(*FIT, *NOISE_FIT, under=lan.on("pc1"), env=fault("2 iterating 5 pause()"))
    wait_for((lan.disk("pc3") / "paused").exists)
    job.terminate()
    assert "stopped by SIGTERM, and saved" in the_message(dkm.finish(job, status=75))


def test_a_killed_rank_is_named(lan, dkm):
    deal(lan, noise())
    done = dkm(*FIT, *NOISE_FIT, under=lan.on("pc1"), env=fault("1 iterating 3 kill('SIGKILL')"), status=1)
    assert "rank 1 on pc2 died" in the_message(done)


def test_a_missing_site_is_named(lan, dkm):
    deal(lan, noise())
    (lan.disk("pc3") / "site2.h5").unlink()
    assert "rank 2 on pc3: site2.h5" in the_message(dkm(*FIT, *NOISE_FIT, under=lan.on("pc1"), status=2))


def test_a_host_that_is_off_is_named(lan, dkm):
    lan.set_cable("pc2", connected=False)
    assert "pc2" in the_message(dkm(*FIT, *NOISE_FIT, "--timeout", 5, under=lan.on("pc1"), status=1))


def test_the_other_hosts_need_not_know_this_ones_name(lan, dkm):
    lan.run("pc1", "hostname laptop")
    (lan.disk("pc1") / "addresses").write_text("\n".join(ADDRESSES.values()))
    report = json.loads(dkm("doctor", "--hostfile", "addresses", "--json", under=lan.on("pc1")).stdout)
    assert [rank["host"] for rank in report["per_rank"]] == ["laptop", "pc2", "pc3"]


@pytest.mark.parametrize("command", [("doctor",), ("fit", *NOISE_FIT)])
@pytest.mark.parametrize("more_rows", [0, 1])
def test_unlike_files_under_one_name_are_refused(lan, dkm, command, more_rows):
    for seed, host in enumerate(ADDRESSES):
        write_rows(lan.disk(host) / "rows.h5", noise(3000 + seed * more_rows, seed=seed))
    done = dkm(*command, "rows.h5", "--hostfile", "hostfiles/lan", under=lan.on("pc1"), status=2)
    assert "{host}" in done.stderr
