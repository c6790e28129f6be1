import fcntl
import os
import re
from pathlib import Path

import pytest

from builder import files
from tests.support.packages import wheel
from tests.support.running import eventually, no_docker


@pytest.fixture
def house(builder, index, tmp_path):
    """A wheelhouse of one of upstream's wheels. With no Docker it is written, but not tested."""
    index.add(wheel("a"))
    builder.configure(cache_dir=str(tmp_path / "cache"), debian_mirror=index.root)
    (builder.home / "r.txt").write_text("a")
    fill(builder, status=3)
    return builder.home / "house"


def fill(builder, status):
    return builder("build", "-r", "r.txt", "-w", "house", env=no_docker(), status=status)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "a; os_name == 'nt'"])
def test_an_empty_list_does_not_empty_a_wheelhouse(builder, house, text):
    (builder.home / "r.txt").write_text(text)
    assert "would lose all its wheels" in fill(builder, status=2).stdout
    assert (house / "a-1.0-py3-none-any.whl").exists()


@pytest.mark.parametrize("name", ["requirements.txt", "apt-packages.txt", "install.sh"])
def test_a_file_that_the_user_has_put_in_is_left_alone(builder, house, name):
    (house / name).write_text("mine\n")
    assert f"{name} is not as builder wrote it" in fill(builder, status=2).stderr
    assert (house / name).read_text() == "mine\n"


def test_other_line_ends_do_not_make_a_file_the_users(builder, house):
    pins = house / "requirements.txt"
    pins.write_bytes(pins.read_bytes().replace(b"\n", b"\r\n"))
    assert "is not as builder wrote it" not in fill(builder, status=3).stderr


def test_a_folder_that_has_lost_its_manifest_is_still_kept_clean(builder, index, house):
    (house / ".builder-wheelhouse.json").unlink()
    (house / "mine-1-py3-none-any.whl").write_text("mine")
    index.add(wheel("a", "2.0"))
    fill(builder, status=3)
    assert sorted(path.name[:5] for path in house.glob("*.whl")) == ["a-2.0", "mine-"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("fault", "status"), [(500, 3), (404, 1)])
def test_a_wheelhouse_is_untouched_while_upstream_is_down(builder, index, house, fault, status):
    before, index.fault = contents(house), lambda path: fault
    builder.configure(upstream_attempts=1)
    assert "left as it was" in builder("build", "a", "-w", "house", status=status).stdout
    assert contents(house) == before


def test_fills_take_turns_and_clear_what_a_killed_one_left(builder, index, house):
    leftover, processes = files.partial(house / "a"), []
    leftover.write_text("half a wheel")
    descriptor = os.open(house, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)  # as a fill does while it writes
    for name in "bc":
        index.add(wheel(name))
        (builder.home / f"{name}.txt").write_text(name)
        processes.append(
            builder.start("build", "-r", f"{name}.txt", "-w", "house", env=no_docker())
        )
    waiting = f"-> FLOCK .*:{house.stat().st_ino} "
    eventually(lambda: len(re.findall(waiting, Path("/proc/locks").read_text())) == 2, 60)
    os.close(descriptor)
    assert [process.wait() for process in processes] == [3, 3]
    (kept,) = (path.name[0] for path in house.glob("*.whl"))
    assert f"\n{kept}==1.0" in (house / "requirements.txt").read_text()
    assert not leftover.exists()
