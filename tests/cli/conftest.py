import json
import shutil
import signal
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from dkm.cli import main


@pytest.fixture
def solo(tmp_path, monkeypatch, capsys):
    """Like `dkm`, but in this process, which saves a second a call. iris.csv lies ready."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parents[2] / "data" / "iris.csv", tmp_path)
    handlers = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
    }

    def run(line, *more, status=0):
        argv = [*line.split(), *map(str, more)]
        ended = CompletedProcess(argv, main(argv), *capsys.readouterr())
        assert ended.returncode == status, ended.stderr
        assert "Traceback" not in ended.stderr
        return json.loads(ended.stdout) if "--json" in argv else ended

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def people(tmp_path):
    """Two plain groups, a gap in the third row, and ids that a spreadsheet would misread."""
    (tmp_path / "people.csv").write_text(
        "who,age,pay,team,w\n007,20,1,a,1\n=1+1,22,3,a,3\nc,,2,a,1\n-5,60,9,b,1\n@e,62,11,b,1\nf,61,10,b,2\n"
    )
