import threading
from types import SimpleNamespace

import pytest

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
