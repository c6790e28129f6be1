import pytest

from tests.support.packages import wheel
from tests.support.running import no_docker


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


@pytest.mark.parametrize("name", ["requirements.txt", "apt-packages.txt"])
def test_a_file_that_the_user_has_put_in_is_left_alone(builder, house, name):
    (house / name).write_text("mine\n")
    assert f"{name} is not as builder wrote it" in fill(builder, status=2).stderr
    assert (house / name).read_text() == "mine\n"


def test_other_line_ends_do_not_make_a_file_the_users(builder, house):
    pins = house / "requirements.txt"
    pins.write_bytes(pins.read_bytes().replace(b"\n", b"\r\n"))
    assert "is not as builder wrote it" not in fill(builder, status=3).stderr
