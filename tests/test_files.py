import errno
import os

import pytest

from mmhoi.files import atomic_path, file_stamp


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_keeps_the_old_file(tmp_path, fault):
    target = tmp_path / "result.json"
    target.write_text("old")
    with pytest.raises(type(fault)), atomic_path(target) as scratch:
        scratch.write_text("half")
        raise fault
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_a_full_disk_names_the_final_file(tmp_path):
    with pytest.raises(OSError, match=r"result\.json"), atomic_path(tmp_path / "result.json"):
        raise OSError(errno.ENOSPC, "No space left")


def test_stamp_notices_a_copy_that_keeps_size_and_time(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(b"one")
    before, status = file_stamp(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"two")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_stamp(path) != before
