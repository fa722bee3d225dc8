from pathlib import Path

from experiments.commands import verdict

ROOT = Path(__file__).parents[1]
PROGRAM = (ROOT / "scripts" / "reproduce.py",)


def test_an_experiment_runs_from_a_file_without_a_header(dkm, tmp_path):
    (tmp_path / "iris.data").write_text((ROOT / "data" / "iris.csv").read_text().partition("\n")[2] + "\n")
    dkm(".", "--only", 4, "-o", "out", program=PROGRAM, timeout=280)
    page = (tmp_path / "out" / "experiments.md").read_text()
    assert "| centralized | 78.85 | 1.000 | 0.880 |" in page
    assert "As published: **Did not hold.** Default form: **Held.**" in page
    assert (tmp_path / "out" / "images" / "regions-default.png").stat().st_size > 10_000


def test_missing_files_are_named_before_any_work(dkm):
    assert "sat.trn" in dkm(".", program=PROGRAM, status=1).stderr


def test_a_verdict_names_the_cases_that_failed():
    assert verdict({"a": True, "b": False, "c": True}) == "**Held in 2 of 3 cases**, and not for b."
