"""A replaced file keeps its permissions, whichever part of ptokit wrote it."""

import os
import stat
import struct
import sys

import numpy as np
import pytest

from ptokit.cli import main
from ptokit.replacing import replacing

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes or owners")
ACL = "system.posix_acl_access"


def write(path, content=b"new"):
    with replacing(path) as file:
        file.write(content)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    return tmp_path / "old"


@pytest.mark.portable
def test_a_file_is_replaced_whole_or_not_at_all(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (old.read_bytes(), os.listdir(old.parent)) == (b"old", ["old"])
    write(old, b"a\nb")
    write(old.with_name("other"))
    assert (old.read_bytes(), sorted(os.listdir(old.parent))) == (b"a\nb", ["old", "other"])


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666, 0o755], ids=oct)
def test_the_mode_is_kept_and_never_wider_meanwhile(old, mode):
    old.chmod(mode)
    os.utime(old, (0, 0))
    with replacing(old) as file:
        assert os.fstat(file.fileno()).st_mode & 0o077 == 0
    assert mode_of(old) == mode and old.stat().st_mtime > 0


@posix
def test_a_new_file_follows_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write(tmp_path / "new")
    finally:
        os.umask(before)
    assert mode_of(tmp_path / "new") == 0o640


@posix
def test_a_link_stays_a_link(old):
    old.chmod(0o640)
    old.with_name("link").symlink_to(old)
    write(old.with_name("link"))
    assert old.with_name("link").is_symlink() and (old.read_bytes(), mode_of(old)) == (b"new", 0o640)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root can give a file away")
def test_the_owner_is_kept_or_else_the_group_loses_its_rights(old, monkeypatch):
    os.chown(old, 1234, 5678)
    old.chmod(0o664)
    write(old)
    assert (old.stat().st_uid, old.stat().st_gid, mode_of(old)) == (1234, 5678, 0o664)

    def refused(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refused)
    write(old)
    assert old.stat().st_gid != 5678 and mode_of(old) == 0o644


def access_list(reader):
    """Linux's form of user::rw-, user:READER:r--, group::---, mask::r--, other::---."""
    entries = ((0x01, 6, -1), (0x02, 4, reader), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1))
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps these lists as extended attributes")
def test_an_access_list_is_kept_and_none_is_gained(old):
    try:
        os.setxattr(old.parent, "system.posix_acl_default", access_list(1234))
    except OSError:
        pytest.skip("this file system has no access control lists")
    write(old)
    assert ACL not in os.listxattr(old)
    os.setxattr(old, ACL, access_list(4321))
    write(old)
    assert os.getxattr(old, ACL) == access_list(4321)


@posix
@pytest.mark.parametrize(
    "command",
    [
        "topk x.npy -k 2 -o out/best.npz",
        "profile topk --shape 64 -k 2 --cores 1 -o out",
        "export topk --shape 64 -k 2 --cores 1 -o out",
        "export topk --shape 64 -k 2 --target cuda -o out",
    ],
)
def test_every_command_keeps_its_files_private(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(9.0))
    (tmp_path / "out").mkdir()
    assert main(command.split()) == 0
    paths = list((tmp_path / "out").iterdir())
    for path in paths:
        path.chmod(0o600)
    before = [path.stat().st_ino for path in paths]
    assert main(command.split()) == 0
    assert {mode_of(path) for path in paths} == {0o600}
    assert before != [path.stat().st_ino for path in paths]
