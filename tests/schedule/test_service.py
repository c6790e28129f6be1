import random
import signal
import time

import httpx

from builder import files
from tests.support.packages import sdist, wheel
from tests.support.running import eventually, free_port

# Runs the command, and dies by SIGKILL just after one step of a publication.
DIE_AFTER = """
import importlib, os, sys
import builder.files
module, owner, step = sys.argv.pop(1).split(":")
holder = getattr(importlib.import_module(module), owner)
original = getattr(holder, step)
store = importlib.import_module("builder.store.results").Store
keep, publishing = store.keep, []
def dying(*args, **kwargs):
    result = original(*args, **kwargs)
    if publishing or step == "keep":
        os.kill(os.getpid(), 9)
    return result
store.keep = lambda *args: (keep(*args), publishing.append(1))
setattr(holder, step, dying)
from builder.cli import main
sys.exit(main())
"""
STEPS = [
    "builder.store.results:Store:keep",
    "builder:files:sync",  # the wheel is stored, but not its record
    "builder.store.results:Store:_store_files",
    "builder.store.queue:Queue:finish",  # inside the transaction
    "builder.store.results:Store:_commit",
    "builder.index.site:Site:write",
    "builder.store.results:Store:mark_fresh",
]


def published(builder):
    return sorted(builder.store.db.column("SELECT name || ' ' || version FROM wheels"))


def test_the_daemon_builds_serves_shares_and_stops(builder, index):
    index.add(sdist("app"))
    index.add(wheel("app"))
    url = builder.serve("run", "--watch", "app", "--interval", "0.5")
    eventually(lambda: builder.json("status")["results"]["skipped"])
    index.add(sdist("app", "2.0"))
    eventually(lambda: "app-2.0" in httpx.get(f"{url}bookworm/simple/app/").text)
    assert builder.build("app==1.0")["app"]["status"] == "built"  # named, so built after all

    index.add(sdist("app", "3.0", code="time.sleep(9999)"))
    eventually(lambda: builder.containers("build"))
    builder.processes[0].send_signal(signal.SIGTERM)
    assert builder.processes[0].wait(120) == 0
    assert not builder.containers()
    assert builder.json("status")["queue"]["ready"] == 1
    assert "Traceback" not in builder.output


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
    eventually(lambda: builder.store.db.get("root.rules"))
    first.kill()
    for kill in range(20):
        if kill % 5 == 0:
            release()
        process = builder.start(*command)
        time.sleep(chance.uniform(0.3, 8))
        process.kill()
        process.wait()
    for step in STEPS:
        if len(published(builder)) == len(expected):
            release()
        assert builder.start(step, *command, program=("-c", DIE_AFTER)).wait(600) == -9, (
            builder.output
        )

    starts = builder.output.count("watching for")
    process = builder.start(*command)
    eventually(lambda: builder.output.count("watching for") > starts)  # it now handles SIGTERM
    eventually(lambda: len(published(builder)) >= len(expected) and not builder.containers())
    process.terminate()
    assert process.wait(120) == 0
    assert published(builder) == sorted(expected)
    assert builder.store.db.value("SELECT count(*) FROM builds WHERE status = 'built'") == len(
        expected
    )
    assert len(list(builder.data.glob("index/*/simple/*/*.whl"))) == len(expected)
    assert builder.json("check") == []
    assert not builder.containers()


def test_building_pauses_without_docker_or_disk(builder, index):
    index.add(sdist("app"))
    for env, reason in (
        ({"DOCKER_HOST": f"tcp://127.0.0.1:{free_port()}"}, "Docker is not answering"),
        ({"BUILDER_STORAGE_MIN_FREE": "9000TiB"}, "free"),
    ):
        assert reason in builder("sweep", "--watch", "app", env=env, status=None).stdout
        status = builder.json("status")
        assert (status["queue"]["ready"], status["recent"]) == (1, [])


def test_sweeps(builder, index):
    index.add(sdist("good"))
    index.add(sdist("bad", code="sys.exit('no')"))
    builder.configure(watch={"projects": ["good", "bad", "slow"], "exclude": ["slow"]})
    with files.locked(builder.data / "run/sweep"):  # as if another were under way
        assert builder("sweep").stdout == ""
    assert index.paths() == []
    assert "1 built" in builder("sweep", status=1).stdout
    quiet = builder("sweep")
    assert quiet.stdout == ""
    assert builder.store.wheels("good")[0].verified

    index.add(sdist("slow", code="time.sleep(9999)"))
    assert "Out of time" in builder("sweep", "--exclude", "none", "--budget", "5s").stdout
    assert not builder.containers()
    assert "Nothing is watched" in builder("sweep", "--config", "/dev/null", status=2).stderr


def test_a_private_sdist_is_a_build_requirement_too(builder, index):
    index.add(wheel("secret", "9.0"))
    (builder.home / "sdists").mkdir()
    for name, data in (
        sdist("secret"),
        sdist("user", code="import secret; assert secret.VERSION == '1.0'", build=["secret"]),
    ):
        (builder.home / "sdists" / name).write_bytes(data)
    builder.configure(private={"folder": "sdists"})
    assert [result["status"] for result in builder.json("sweep")] == ["built", "built"]
    url = builder.serve("serve", "--list-upstream")
    assert "9.0" not in httpx.get(f"{url}bookworm/simple/secret/").text
    assert not [path for path in index.paths() if "secret" in path]


def test_what_a_watched_release_needs_is_built(builder, index):
    index.add(sdist("top"))
    index.add(wheel("top", requires=["middle", "ready"]))
    index.add(sdist("middle", requires=["bottom"]))
    index.add(sdist("bottom"))
    index.add(wheel("ready"))
    builder("sweep", "--watch", "top", "--with-deps")
    assert published(builder) == ["bottom 1.0", "middle 1.0"]
