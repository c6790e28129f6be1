import tarfile
import zipfile

import pytest

from builder.errors import Refusal
from builder.resolve import sdist
from tests.support.packages import EPOCH, archive, link


def inspect(tmp_path, *extra, limit=1 << 20, files=None):
    (tmp_path / "s").write_bytes(archive("a", "1", files or {"setup.py": ""}, extra)[1])
    return sdist.inspect(tmp_path / "s", limit)


@pytest.mark.parametrize(
    "members",
    [
        [tarfile.TarInfo("../evil")],
        [tarfile.TarInfo("/tmp/evil")],
        [link("a-1/l", "/etc/passwd")],
        [link("a-1/l", "../outside")],
        [link("a-1/l", "../../etc/passwd", tarfile.LNKTYPE)],
        [link("a-1/here", "."), link("a-1/l", "here/..")],
        [link("a-1/d", "sub"), tarfile.TarInfo("a-1/d/file")],
        [link("a-1/d/up", ".."), link("a-1/l", "a-1/d/up", tarfile.LNKTYPE)],
        [link("a-1/x", "y"), link("a-1/y", "x")],
        [link("a-1/null", "", tarfile.CHRTYPE)],
    ],
)
def test_ways_out_of_the_folder(tmp_path, members):
    with pytest.raises(Refusal) as caught:
        inspect(tmp_path, *members)
    assert caught.value.cause == "unsafe-sdist"


def test_a_link_that_stays_inside_is_fine(tmp_path):
    found = inspect(tmp_path, link("a-1/docs/setup", "../setup.py"))
    assert (found.top, found.epoch) == ("a-1", EPOCH)
    assert found.build_system()[1] == "setuptools.build_meta:__legacy__"


def test_a_bomb_and_a_broken_archive(tmp_path):
    with pytest.raises(Refusal, match="disk limit"):
        inspect(tmp_path, files={"big": "0" * 2_000_000})
    (tmp_path / "s").write_bytes(archive("a", "1", {"x": "y" * 9999})[1][:-60])
    with pytest.raises(Refusal, match="not a readable archive"):
        sdist.inspect(tmp_path / "s", 1 << 20)


def test_a_local_zip_is_known_by_its_metadata_not_its_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "download (1).zip", "w") as file:
        file.writestr("x/PKG-INFO", "Name: My.Thing\r\nVersion: 2.0\r\n")
    name, version = sdist.identify(tmp_path / "download (1).zip", 1 << 20)
    assert (name, str(version)) == ("my-thing", "2.0")


def test_too_many_members_are_refused_before_each_is_read(tmp_path, monkeypatch):
    read, original = [], sdist._parts
    monkeypatch.setattr(sdist, "_parts", lambda name: read.append(name) or original(name))
    (tmp_path / "s").write_bytes(tarfile.TarInfo("a-1/x").tobuf() * (sdist.MAX_MEMBERS + 1))
    with pytest.raises(Refusal, match="more than 200,000 members"):
        sdist.inspect(tmp_path / "s", 1 << 30)
    assert len(read) <= sdist.MANY + 1
