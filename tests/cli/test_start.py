"""What a command loads, and what it shows while it works."""

import time

import pytest

from dkm.cli import build_parser, options, progress, text
from dkm.comm import Comm
from dkm.params import Params


def imported(dkm, *args):
    lines = dkm(*args, program=("-X", "importtime", "-m", "dkm")).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_a_command_loads_only_what_it_needs(solo, dkm):
    assert not imported(dkm, "--help") & {"numpy", "h5py", "numba"}
    loaded = imported(dkm, "fit", "iris.csv", "-k", 3)
    assert "numba" in loaded and not loaded & {"sklearn", "pandas", "mpi4py", "matplotlib"}
    assert not imported(dkm, "show", "result.h5") & {"numba", "polars"}


def test_every_parameter_is_an_option_with_the_same_default():
    args = build_parser().parse_args(["fit", "rows.csv", "-k", "3"])
    assert set(vars(Params(3))) <= set(vars(args))
    assert options.params(args) == Params(3, normalize="zscore")


@pytest.mark.parametrize(("given", "size"), [("2G", 2**31), ("1.5 MiB", 3 * 2**19), ("64kb", 2**16)])
def test_sizes(given, size):
    assert options.byte_count(given) == size


def watch(monkeypatch, capsys, quiet=False):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.001)
    seen, deadline = "", time.monotonic() + (0.05 if quiet else 20)
    with progress.Progress(Comm(), quiet) as journal:
        journal.tick("reading", 1500, 6000)
        while "6,000" not in seen and time.monotonic() < deadline:
            seen += capsys.readouterr().err
    return seen + capsys.readouterr().err


def test_a_log_gets_timed_lines(monkeypatch, capsys):
    monkeypatch.delenv(text.TERMINAL_WIDTH, raising=False)
    seen = watch(monkeypatch, capsys)
    assert seen.startswith("[0:00:") and "] reading 1,500 of 6,000\n" in seen and "\r" not in seen
    assert not watch(monkeypatch, capsys, quiet=True)


def test_a_terminal_gets_a_bar_that_is_wiped_at_the_end(monkeypatch, capsys):
    monkeypatch.setenv(text.TERMINAL_WIDTH, "80")
    seen = watch(monkeypatch, capsys)
    assert f"[{'#' * 6}{'-' * 18}] reading 1,500 of 6,000" in seen
    assert "\n" not in seen and seen.endswith(" \r")
