import pytest

from tilehalo.files import locked, replacing, write_atomically


def test_a_failed_write_leaves_the_old_content_and_no_draft(tmp_path):
    def write_half():
        with replacing(tmp_path / "file") as draft:
            draft.write_bytes(b"ne")
            raise OSError("full")

    write_atomically(tmp_path / "file", b"old")
    with pytest.raises(OSError, match="full"):
        write_half()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    with locked(tmp_path / ".lock"), pytest.raises(BlockingIOError), locked(tmp_path / ".lock", wait=False):
        pass
    with locked(tmp_path / ".lock", wait=False):
        pass


def test_shared_holders_keep_out_only_one_that_is_not(tmp_path):
    lock = tmp_path / ".lock"
    with locked(lock, shared=True):
        with locked(lock, wait=False, shared=True):
            pass
        with pytest.raises(BlockingIOError), locked(lock, wait=False):
            pass
