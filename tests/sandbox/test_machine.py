import os
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from builder import files
from builder.model.architecture import IMAGES
from builder.pipeline.build_services import BuildServices
from builder.sandbox import machine
from builder.sandbox.machine import Machine
from tests.support.packages import sdist
from tests.support.running import eventually


def share_beside(others, weight, containers=0):
    """The share of eight cores for one build, while other threads have jobs of these weights."""
    shared = Machine(None, SimpleNamespace(weight_of_builds=lambda: containers))
    together = threading.Barrier(len(others) + 1)

    def job(other):
        with shared.running_job():
            shared.set_weight(other)
            together.wait()
            together.wait()

    for other in others:
        threading.Thread(target=job, args=[other], daemon=True).start()
    together.wait()
    share = shared.core_share(weight)
    together.wait()
    return share


@pytest.mark.parametrize(
    ("others", "weight", "containers", "share"),
    [
        ([], 1, 0, 8),
        ([5, 5, 5], 5, 0, 2),
        ([3] * 7, 1500, 0, 8),
        ([1500], 3, 0, 1),
        ([1500, 3], 1500, 1503, 4),  # its own containers are not counted twice
        ([], 100, 300, 2),
    ],
)
def test_cores_go_by_how_much_there_is_to_compile(monkeypatch, others, weight, containers, share):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    assert share_beside(others, weight, containers) == share


@pytest.mark.slow
def test_a_build_shows_its_weight_to_other_commands(builder):
    files = {"a.c": "", "b/c.F90": "", "d.h": "", "Cargo.lock": "[[package]]\n" * 3}
    builder.start("build", builder.save(sdist("large", code="time.sleep(999)", files=files)))
    (container,) = eventually(lambda: builder.containers("build"))
    assert container["Labels"]["builder.weight"] == "5"
    with BuildServices(builder.settings) as services:
        eventually(lambda: services.engine.weight_of_builds() >= 5)  # once it has started


def test_a_running_build_takes_up_the_cores_that_others_leave(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(machine, "SHARE_SECONDS", 0.01)
    engine = SimpleNamespace(weight_of_builds=lambda: 30)
    with Machine(None, engine).sharing_cores(tmp_path, 10):
        assert (tmp_path / "share").read_text() in ("2\n", "3\n")
        engine.weight_of_builds = lambda: 20
        eventually(lambda: (tmp_path / "share").read_text() == "4\n")
        engine.weight_of_builds = lambda: 10
        eventually(lambda: (tmp_path / "share").read_text() == "")


def cores_script(folder):
    script = (IMAGES / "shims/cores.sh").read_text()
    return script.replace("/tmp/build/cores", str(folder)).replace("/in/cores", str(folder))


def test_compilers_beyond_the_share_wait_until_one_ends_or_the_share_grows(tmp_path):
    script = (
        f"{cores_script(tmp_path)} wait_for_core a.c -o -; touch {tmp_path}/$$.runs; exec sleep 999"
    )
    files.write(tmp_path / "share", "2\n")
    # make gives its jobs a pipe.
    compilers = [subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE) for _ in range(5)]

    def running(count):
        eventually(lambda: len(list(tmp_path.glob("*.runs"))) >= count)
        time.sleep(0.2)  # for any that should not start
        started = {int(path.stem) for path in tmp_path.glob("*.runs")}
        assert len(started) == count
        return [one for one in compilers if one.pid in started]

    try:
        (first := running(2)[0]).kill()
        first.wait()
        running(3)
        files.write(tmp_path / "share", "")
        running(5)
    finally:
        for one in compilers:
            one.kill()
            one.communicate()


@pytest.mark.parametrize("arguments", ["-quiet - -o a.s", "/dev/stdin", "-E a.c"])
def test_a_compiler_in_a_pipeline_does_not_wait(tmp_path, arguments):
    files.write(tmp_path / "share", "1\n")
    files.write(tmp_path / "1", f"{os.getpid()}\n")
    script = f"{cores_script(tmp_path)} wait_for_core {arguments}; echo runs"
    assert subprocess.check_output(["sh", "-c", script], timeout=60) == b"runs\n"
