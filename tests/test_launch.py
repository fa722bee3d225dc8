import collections
import itertools
import json
import signal
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jobs import IRIS, ROOT, bits, fault, the_message
from testbeds.lan import wait_for

from dkm.cli.launch import launchers
from dkm.cli.launch.hostfile import place, read_hosts
from dkm.errors import InputError

FIT = ("fit", IRIS, "-k", 3, "--quiet")


def test_ranks_start_without_a_path_and_give_the_bits_of_one(dkm, tmp_path):
    dkm(*FIT, "-o", "one.h5")
    done = dkm(
        *FIT, "-o", "three.h5", "-n", 3, "--json", env={"PATH": "/nowhere", "MPI4PY_MPIABI": "openmpi"}
    )
    assert (json.loads(done.stdout)["ranks"], done.stderr) == (3, "")
    assert bits(tmp_path / "three.h5") == bits(tmp_path / "one.h5")


def test_one_process_does_not_load_mpi(dkm):
    assert "mpi4py" not in dkm(*FIT, program=("-X", "importtime", "-m", "dkm")).stderr


@pytest.mark.parametrize(
    ("statement", "status", "words"),
    [
        ("raise InputError('truncated')", 2, "truncated"),
        ("bytearray(1 << 60)", 1, "out of memory"),
        ("kill('SIGKILL')", 1, "died of signal 9"),
        ("kill('SIGSTOP')", 1, "nothing heard"),
    ],
)
def test_one_rank_fails(dkm, tmp_path, statement, status, words):
    done = dkm(*FIT, "-n", 3, "--timeout", 2, env=fault(f"1 writing 0 {statement}"), status=status)
    assert "rank 1" in the_message(done)
    assert words in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_rank_exits_without_a_word(dkm, tmp_path):
    """In about one run of twenty MPICH's launcher overlooks that, and the heartbeat ends the job instead."""
    for _ in range(6):
        done = dkm(*FIT, "-n", 3, "--timeout", 2, env=fault("1 writing 0 os._exit(3)"), status=1)
        assert list(tmp_path.iterdir()) == []
        if "nothing heard from rank 1" not in the_message(done):
            break
    assert "rank 1 ended unexpectedly, with exit status 3" in the_message(done)


def test_a_failure_does_not_wait_for_busy_ranks(dkm):
    env = fault("1 normalizing 0 raise InputError('truncated')", "0 normalizing 0 sleep(600)")
    assert "rank 1" in the_message(dkm(*FIT, "-n", 2, env=env, status=2, timeout=60))


def test_a_slow_rank_is_waited_for_and_shown(dkm):
    done = dkm(*FIT, "-n", 2, "--timeout", 2, "--json", env=fault("1 normalizing 0 sleep(3)"))
    waiting, slow = json.loads(done.stdout)["per_rank"]
    assert slow["seconds_computing"] > 3
    assert waiting["seconds_waiting"] > 2


def test_no_rank_outlives_the_command(dkm, tmp_path):
    job = dkm.start(*FIT, "-n", 2, env=fault("* normalizing 0 pause()"))
    wait_for((tmp_path / "paused").exists)
    children = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_usage_error_is_told_once(dkm, mpiexec):
    assert "--sed" in the_message(dkm(*FIT, "--sed", 1, under=mpiexec(3), status=2))


@pytest.mark.parametrize(
    ("program", "options", "words"),
    [
        (("-m", "dkm"), ("--seed", 1), "option seed is 1 for rank 1"),
        (("-m", "dkm"), ("--sed", 1), "--sed"),
        (
            ("-c", "import dkm, dkm.cli; dkm.__version__ = '9'; exit(dkm.cli.main())"),
            (),
            "dkm version is 9 for rank 1",
        ),
    ],
)
def test_unlike_ranks_stop(dkm, mpiexec, tmp_path, program, options, words):
    done = dkm(*FIT, ":", "-n", 1, sys.executable, *program, *FIT, *options, under=mpiexec(1), status=2)
    assert words in the_message(done)
    assert list(tmp_path.iterdir()) == []


def test_n_must_agree_with_the_launcher(dkm, mpiexec):
    assert "Leave out -n" in the_message(dkm(*FIT, "-n", 3, under=mpiexec(2), status=2))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_NTASKS=4 SLURM_PROCID=0", None),
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1", None),
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3", ("srun", 3, 4, False)),
        ("SLURM_STEP_NUM_TASKS=2 PMI_SIZE=8 PMI_RANK=5 MPI_LOCALNRANKS=4", ("MPICH's mpiexec", 5, 8, False)),
    ],
)
def test_detecting_the_launcher(monkeypatch, variables, expected):
    monkeypatch.setattr("os.environ", dict(pair.split("=") for pair in variables.split()))
    assert launchers.detect() == expected


def test_both_shipped_hostfiles_name_the_same_ranks():
    for name in ("lan", "lan-openmpi"):
        assert read_hosts(ROOT / "hostfiles" / name) == {"pc1": 1, "pc2": 1, "pc3": 1}


def test_a_hostfile_as_people_save_it(tmp_path):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbfa:2 # mine\r\n\r\n me@b  slots=3 max_slots=4\r\na\r\n")
    assert read_hosts(tmp_path / "hosts") == {"a": 3, "me@b": 3}


@pytest.mark.parametrize("line", ["a:0", "a:x", "a b", "-oX=y", "a,b", "# nothing"])
def test_a_bad_hostfile(tmp_path, line):
    (tmp_path / "hosts").write_text(line)
    with pytest.raises(InputError, match=r"line 1|names no host"):
        read_hosts(tmp_path / "hosts")


@given(st.lists(st.integers(1, 5), min_size=1), st.integers(1, 50))
def test_ranks_fill_the_slots_in_order(slots, ranks):
    hosts = {f"pc{number}": count for number, count in enumerate(slots)}
    dealt = itertools.islice(itertools.cycle(collections.Counter(hosts).elements()), ranks)
    assert list(place(hosts, ranks).items()) == list(collections.Counter(dealt).items())
