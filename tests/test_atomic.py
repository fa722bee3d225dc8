import errno
import os

import pytest

from dkm.errors import DkmError, InputError
from dkm.io import atomic


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    return path


def test_the_old_file_stands_until_the_new_one_is_whole(old):
    old.chmod(0o640)
    with atomic.replacing(old) as draft:
        draft.write_text("new")
        assert old.read_text() == "old"
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o640)
    assert os.listdir(old.parent) == ["file"]


def test_a_full_disk_is_explained_and_leaves_nothing(old):
    with pytest.raises(DkmError, match="No space left"), atomic.replacing(old) as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert old.read_text() == "old"
    assert os.listdir(old.parent) == ["file"]


def test_a_link_stays_a_link(old):
    link = old.with_name("link")
    link.symlink_to(old)
    with atomic.replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink() and old.read_text() == "new"


def test_a_claim_never_replaces(old):
    with atomic.draft_for(old) as draft:
        draft.write_text("new")
        assert not atomic.claim(draft, old)
        assert atomic.claim(draft, old.with_name("free"))
    assert {path.name: path.read_text() for path in old.parent.iterdir()} == {"file": "old", "free": "new"}


@pytest.mark.parametrize(
    ("name", "cause"), [("absent/file", "no folder"), (".", "folder"), ("pipe", "device")]
)
def test_places_that_cannot_take_a_file(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=cause):
        atomic.check_writable(tmp_path / name)


def test_too_little_room_is_known_ahead(old):
    with pytest.raises(DkmError, match="free"):
        atomic.check_writable(old, 2**70)
