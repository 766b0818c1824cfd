import errno
import os
from pathlib import Path

import pytest

from cemnode.store.spool import WRITE_BACK_BYTES, Draft, Spool

CONTENTS = [b"small", os.urandom(3 * WRITE_BACK_BYTES + 1), b""]


def test_files_come_back_whole_and_in_order(tmp_path):
    spool = Spool(tmp_path / "spool")
    assert [spool.path(each.name).read_bytes() for each in spool.write(CONTENTS)] == CONTENTS


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1])],
)
def test_a_file_that_has_changed_is_not_intact(tmp_path, damage):
    spool = Spool(tmp_path)
    (stored,) = spool.write(CONTENTS[1:2])
    assert spool.is_intact(stored)
    spool.path(stored.name).write_bytes(damage(CONTENTS[1]))
    assert not spool.is_intact(stored)


@pytest.mark.parametrize(("owner", "step"), [(Draft, "write"), (Draft, "seal"), (Path, "rename")])
def test_a_full_disk_leaves_none_of_the_files(tmp_path, monkeypatch, owner, step):
    real, calls = getattr(owner, step), iter([True, True, False])

    def fails_at_last(*arguments):
        if not next(calls):
            raise OSError(errno.ENOSPC, "full")
        return real(*arguments)

    monkeypatch.setattr(owner, step, fails_at_last)
    with pytest.raises(OSError, match="full"):
        Spool(tmp_path / "spool").write(CONTENTS)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
