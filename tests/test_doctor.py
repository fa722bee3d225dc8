import json

from jobs import IRIS


def test_alone_it_tries_the_launcher(dkm):
    report = json.loads(dkm("doctor", IRIS, "-o", "run.h5", "--json").stdout)
    (rank,) = report["per_rank"]
    assert report["library"].startswith("MPICH")
    assert (rank["inputs"].split(",")[0], rank["output"], report["problems"]) == ("1 file", "writable", [])


def test_it_names_every_problem_and_writes_nothing(dkm, tmp_path):
    (tmp_path / "site0.csv").write_bytes(IRIS.read_bytes())
    (tmp_path / "site2.csv").write_bytes(b"\x89HDF")
    done = dkm("doctor", "site{rank}.csv", "-o", "absent/run.h5", "-n", 3, status=2)
    problems = [line for line in done.stdout.splitlines() if line.startswith("Problem")]
    expected = [("rank 0", "no folder"), ("rank 1", "site1.csv"), ("rank 2", "site2.csv")]
    assert all(rank in line and cause in line for line, (rank, cause) in zip(problems, expected, strict=True))
    assert len(list(tmp_path.iterdir())) == 2
