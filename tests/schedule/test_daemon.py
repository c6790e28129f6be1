import random
import signal
import time

import httpx
import pytest

from tests.support.packages import sdist, wheel
from tests.support.running import eventually, published_releases

pytestmark = pytest.mark.slow

# Runs the command, and dies by SIGKILL just after one step of a publication.
DIE_AFTER = """
import importlib, os, sys
import builder.files, builder.store.publish
module, owner, step = sys.argv.pop(1).split(":")
holder = getattr(importlib.import_module(module), owner)
original = getattr(holder, step)
inputs = importlib.import_module("builder.store.kept_inputs").KeptInputs
keep, publishing = inputs.keep, []
def dying(*args, **kwargs):
    result = original(*args, **kwargs)
    if publishing or step == "keep":
        os.kill(os.getpid(), 9)
    return result
inputs.keep = lambda *args: (keep(*args), publishing.append(1))
setattr(holder, step, dying)
from builder.cli import main
sys.exit(main())
"""
STEPS = [
    "builder.store.kept_inputs:KeptInputs:keep",
    "builder:files:sync",  # the wheel is stored, but not its record
    "builder.store:publish:_store_files",
    "builder.store.queue:Queue:finish",  # inside the transaction
    "builder.store:publish:finish",
    "builder.index.site:Site:write",
    "builder.store.stale:StalePages:mark_fresh",
]


def test_the_daemon_builds_serves_shares_and_stops(builder, index):
    index.add(sdist("app"))
    index.add(wheel("app"))
    url = builder.serve("run", "--watch", "app", "--interval", "0.5")
    eventually(lambda: builder.json("status")["results"]["skipped"])
    index.add(sdist("app", "2.0"))
    eventually(lambda: "app-2.0" in httpx.get(f"{url}trixie/simple/app/").text)
    assert builder.build("app==1.0")["app"]["status"] == "built"  # named, so built after all

    index.add(sdist("app", "3.0", code="time.sleep(9999)"))
    eventually(lambda: builder.containers("build"))
    builder.processes[0].send_signal(signal.SIGTERM)
    assert builder.processes[0].wait(120) == 0
    assert not builder.containers()
    assert builder.json("status")["queue"]["ready"] == 1
    assert "Traceback" not in builder.output


@pytest.mark.long
def test_kills_and_a_faulty_upstream_lose_nothing(builder, index):
    chance = random.Random(4)
    index.fault = lambda path: chance.choice([429, 500, "cut", "stale", *[None] * 8])
    command = ("run", "--watch", "*", "--interval", "0.5")
    expected = []

    def release():
        name, version = f"p{len(expected) % 3}", f"{len(expected)}.0"
        index.add(sdist(name, version))
        expected.append(f"{name} {version}")

    first = builder.start(*command)
    eventually(lambda: builder.store.state.get("root.rules"))
    first.kill()
    for kill in range(4):
        if kill % 2 == 0:
            release()
        process = builder.start(*command)
        time.sleep(chance.uniform(0.3, 6))
        process.kill()
        process.wait()
    for step in STEPS:
        if len(published_releases(builder)) == len(expected):
            release()
        assert builder.start(step, *command, program=("-c", DIE_AFTER)).wait(600) == -9, (
            builder.output
        )

    starts = builder.output.count("watching for")
    process = builder.start(*command)
    eventually(lambda: builder.output.count("watching for") > starts)  # it now handles SIGTERM
    eventually(
        lambda: len(published_releases(builder)) >= len(expected) and not builder.containers()
    )
    process.terminate()
    assert process.wait(120) == 0
    assert published_releases(builder) == sorted(expected)
    assert builder.store.db.value("SELECT count(*) FROM builds WHERE status = 'built'") == len(
        expected
    )
    assert len(list(builder.data.glob("index/*/simple/*/*.whl"))) == len(expected)
    assert builder.json("check") == []
    assert not builder.containers()
