"""An author's round: build a folder, look into its failure, edit it, and get wheels to upload."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from builder import files
from tests.support.packages import extension, sdist
from tests.support.running import eventually

pytestmark = pytest.mark.slow

PYPROJECT = """
[tool.cibuildwheel]
before-build = "sh ci/generate.sh"
environment = { ANSWER = "40" }
test-command = "python {project}/tests/check.py"
repair-wheel-command = "mine"
"""
BUILD = """
    import sysconfig
    flags = ["-fPIC", "-I" + sysconfig.get_path("include")]
    for source in ("m.c", "more.c"):
        subprocess.run(["gcc", *flags, "-c", os.path.abspath(source)], check=True)
    subprocess.run(["gcc", "-shared", "m.o", "more.o", "-o", "m.so"], check=True)
    files, tag = {"app.abi3.so": open("m.so", "rb").read()}, "cp39-abi3-linux_armv7l"
"""
# Its sdist has neither its tests nor the scripts of its CI.
SDIST = """
def build_sdist(directory, config_settings=None):
    subprocess.run(["tar", "-czf", directory + "/app-1.0.tar.gz", "--transform=s,^,app-1.0/,",
        "PKG-INFO", "pyproject.toml", "backend.py", "m.c", "more.c"], check=True)
    return "app-1.0.tar.gz"
"""


@pytest.fixture
def builder(real):
    """auditwheel comes from the real index."""
    return real


@pytest.fixture
def project(builder):
    body, head = "return PyLong_FromLong(ANSWER + more());", '#include "made.h"\nint more(void);'
    sources = {
        "m.c": extension("app", body, head),
        "more.c": "int more(void) { return 1; }",
        "ci/generate.sh": 'echo "#define ANSWER $ANSWER" >made.h',
        "tests/check.py": "import app; assert app.answer() == 42, app.answer()",
    }
    subprocess.run(
        ["tar", "-xf", builder.save(sdist("app", code=BUILD, files=sources))], cwd=builder.home
    )
    folder = builder.home / "app-1.0"
    for name, text in (("pyproject.toml", PYPROJECT), ("backend.py", SDIST)):
        (folder / name).write_text((folder / name).read_text() + text)
    return folder


def test_from_a_failed_test_to_a_wheel_to_upload(builder, project):
    dist = project / "out"
    done = builder("build", project, "--dist", dist, status=1)
    assert "does not follow: repair-wheel-command." in done.stderr
    assert "AssertionError: 41" in done.stdout and "`builder shell`" in done.stdout
    assert not dist.exists()

    look = "cat made.h; ls /wheel; /tested/bin/python /tmp/checkout/tests/check.py 2>&1 | tail -1 >&2; exit 7"
    done = builder("shell", project, "--command", look, status=7)
    assert done.stdout == "#define ANSWER 40\napp-1.0-cp39-abi3-linux_armv7l.whl\n"
    assert done.stderr.endswith("AssertionError: 41\n")

    (project / "more.c").write_text("int more(void) { return 2; }")
    files.write(dist / "app-1.0-cp39-abi3-manylinux_2_99_armv7l.whl", "of an earlier run")
    files.write(theirs := dist / "app-1.0-cp39-abi3-manylinux2014_x86_64.whl", "cibuildwheel's")
    result = builder.build(project, "--dist", dist)["app"]
    (ours,) = set(dist.iterdir()) - {theirs}
    assert (result["tested"], ours.read_bytes()) == ("tests", Path(result["wheel"]).read_bytes())
    assert "-cp39-abi3-manylinux" in ours.name
    logs = [path.read_text() for path in builder.data.glob("logs/*/app/1.0-*.log")]
    assert sum("Compiles reused from an earlier build: 1\n" in log for log in logs) == 1
    assert "trying again" not in builder("verify", result["wheel"]).stderr

    assert builder.build(project, "--dist", dist)["app"]["reused"]
    builder("build", project, "--dist", dist, "--test-command", "false", status=1)
    assert ours.exists()
    assert builder.build(project, "--dist", dist)["app"]["tested"] == "tests"  # its own, again
    (own,) = {build.details().job.own.cache_key for build in builder.store.builds.of_project("app")}
    assert list((builder.settings.cache_dir / "compiles" / own).glob("*/*.tar"))
    builder("remove", "app", "--yes")
    assert not (builder.settings.cache_dir / "compiles" / own).exists()


@pytest.mark.extended
def test_an_abi3_wheel_is_built_once_and_tested_on_each_python(builder, project):
    (project / "more.c").write_text("int more(void) { return 2; }")
    flags = ("--dist", "dist", "-t", "trixie", "-t", "bookworm")
    results = builder.json("build", project, *flags)
    assert [(one["target"], one["tested"]) for one in results] == [
        ("bookworm", "tests"),
        ("trixie", "tests"),
    ]
    assert len(list((builder.home / "dist").iterdir())) == 1
    assert not (builder.data / "wheels/trixie").exists()

    (project / "tests/check.py").write_text("import sys; assert sys.version_info < (3, 13)")
    results = builder.json("build", project, *flags, status=1)
    assert [one["cause"] for one in results] == [None, "tests-failed"]
    assert not list((builder.home / "dist").iterdir())


def test_a_shell_has_the_terminal_even_if_the_backend_is_broken(builder):
    package = builder.save(sdist("broken", files={"backend.py": "raise SystemExit('no luck')"}))
    ours, theirs = pty.openpty()
    seen = bytearray()

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def has_shown(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 1 << 16))
        return text.encode() in seen

    def enter(keys, expected):
        os.write(ours, keys.encode())
        eventually(lambda: has_shown(expected))

    resize(31, 101)
    command, streams = [sys.executable, "-m", "builder", "shell", package], [theirs] * 3
    process = subprocess.Popen(
        ["setsid", "--ctty", *command], -1, None, *streams, cwd=builder.home, env=builder.env
    )
    builder.processes.append(process)
    enter("", "broken-1.0$ ")
    assert has_shown("no luck")
    enter("stty size\r", "31 101")
    resize(40, 120)
    enter("until stty size | grep ^40; do sleep 1; done\r", "40 120")
    enter("sh -c 'echo $((6 * 7))nd; exec sleep 999'\r", "42nd")
    enter("\x03", "^C")
    enter("echo status $?\r", "status 130")
    os.write(ours, b"exit 5\r")
    assert process.wait(120) == 5
    assert termios.tcgetattr(theirs)[3] & termios.ECHO
    assert not builder.containers()
