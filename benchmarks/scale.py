"""A large upstream, a large index, a large log and a busy services, all on loopback."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from builder.jobs.services import open_services
from builder.model.job import Job
from tests.support import packages, published
from tests.support.rabbit import Rabbit
from tests.support.running import Builder, eventually
from tests.support.upstream import Index

# In a process of its own, so that the memory is the poll's alone.
POLL = """
import re, time
from builder import config
from builder.jobs.services import open_services
from builder.schedule.wiring import Unattended
with open_services(config.load()) as services:
    watcher, started = Unattended(services, None).watcher, time.perf_counter()
    report = watcher.poll()
    seconds = time.perf_counter() - started
    assert not report.problems, report.problems
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
    print(f"{seconds:.2f} s, {peak:.0f} MB, {services.store.queue.counts()['ready']} queued")
"""
EXPLAIN = """
import re, sys
from builder.cli import main
main(["explain", sys.argv[1]])
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 // 10**6)
"""
# A worker whose build step is replaced. The lock is a real one's size.
INSTANT_WORKER = """
import functools, sys
from builder.cli import main
from builder.farm import worker
from builder.model.lock import Layers
from tests.support import packages, published
layers = functools.cache(lambda t: Layers.of(t.layers(t.get("trixie"), t.get("trixie").build_packages)))
def run_job(job, pipeline, built, workspace):
    workspace.log.write_text("a line of log\\n" * 1000)
    outcome = published.outcome_for(job, packages.wheel(job.name), workspace.output)
    lock = outcome.lock.replace(layers=layers(pipeline._all.targets))
    return outcome.replace(lock=lock, record=outcome.record.replace(lock=lock))
worker.run_job = run_job
sys.exit(main())
"""


def job(name):
    return Job(name=name, version="1.0", target="trixie")


def polling(scratch):
    with Index() as index:
        builder = Builder(scratch / "poll", index, watch={"projects": ["*"]})
        entries = ",".join(
            f'{{"_last-serial":{n},"name":"Some_Project-{n}"}}' for n in range(10**6)
        )
        for title, new in (("first", 0), ("100 changed", 100), ("unchanged (304)", 0)):
            for number in range(new):
                index.add(packages.sdist(f"new{number}"))
            added = "".join(
                f',{{"_last-serial":{s},"name":"{n}"}}' for n, s in index.serials.items()
            )
            index.frozen_root = f'{{"meta":{{}},"projects":[{entries}{added}]}}'.encode()
            said = subprocess.check_output(
                [sys.executable, "-c", POLL], cwd=builder.home, env=builder.env, text=True
            )
            print(f"poll of 1,000,000 projects, {title}: {said.strip()}", flush=True)


def latency(scratch, interval=2):
    with Index() as index:
        builder = Builder(scratch / "latency", index)
        builder.build(packages.sdist("warm"))
        try:
            url, beyond = builder.serve("run", "--watch", "app", "--interval", interval), []
            for number in range(3):
                # Just after a poll, which is the worst moment.
                polls = len(index.requests)
                eventually(lambda polls=polls: len(index.requests) > polls)
                index.add(packages.sdist("app", f"{number}.0"))
                started, wheel = time.perf_counter(), f"app-{number}.0-py3"
                eventually(lambda wheel=wheel: wheel in httpx.get(f"{url}trixie/simple/app/").text)
                seconds = time.perf_counter() - started
                beyond.append(
                    seconds - interval - builder.store.builds.latest_of_project("app")[-1].seconds
                )
        finally:
            builder.close()
    print(f"a new sdist is served {max(beyond):.2f} s after the interval plus its build time")


def grow(services, wheels):
    """Copies of one real row, with a folder for each project and a job for each wheel."""
    published.publish(services, "seed")
    db, projects = services.store.db, wheels * 3 // 10
    services.store.queue.add(job("seed"))
    with db.transaction():
        for table in ("wheels", "builds", "queue"):
            row = dict(db.one(f"SELECT * FROM {table}"))
            del row["id"]
            for number in range(wheels):
                own = {
                    "name": f"p{number % projects}",
                    "version": str(number),
                    "filename": f"{number}.whl",
                }
                db.insert(table, **{key: own.get(key, value) for key, value in row.items()})
    for number in range(projects):
        for parent in (
            "wheels/trixie",
            "index/trixie/simple",
            "index/project",
            "logs/trixie",
        ):
            (services.store.root / parent / f"p{number}").mkdir()


def publishing(scratch):
    medians = {}
    for wheels in (1000, 100_000):
        with open_services(Builder(scratch / f"index-{wheels}").settings) as services:
            grow(services, wheels)
            os.sync()
            claims, publications = [], []
            for number in range(100):
                started = time.perf_counter()
                assert services.store.queue.claim("benchmark", ["trixie", "trixie"])
                claims.append(time.perf_counter() - started)
                name, path = f"new{number}", scratch / "wheel"
                claim = published.claim(services, job(name))
                outcome = published.outcome_for(claim.job, packages.wheel(name), path)
                started = time.perf_counter()
                assert services.coordinator.settle(claim, outcome, path)
                publications.append(time.perf_counter() - started)
            medians[wheels] = [statistics.median(times) * 1000 for times in (publications, claims)]
            started = time.perf_counter()
            services.site.refresh_overview()
            batched = time.perf_counter() - started
    for title, small, large in zip(("publish", "claim"), *medians.values(), strict=True):
        print(
            f"{title}: {small:.2f} ms with 1,000 wheels, {large:.2f} ms with 100,000 ({large / small:.2f}x)"
        )
    print(
        f"the batched root, search and home pages, with 100,000 wheels: {batched:.2f} s", flush=True
    )


def diagnosing(scratch):
    builder, line = (
        Builder(scratch / "explain"),
        "2026-01-01T00:00:00,000   gcc -O2 -c x.c; warning: config not found\n",
    )
    for megabytes in (10, 100):
        with (builder.home / "log").open("w") as file:
            for _ in range(megabytes):
                file.write(line * (10**6 // len(line)))
        started = time.perf_counter()
        process = builder.start("log", program=("-c", EXPLAIN))
        process.wait()
        print(
            f"explain {megabytes} MB: {time.perf_counter() - started:.1f} s, {builder.output.split()[-1]} MB",
            flush=True,
        )


def coordinating(scratch, count=500):
    with Rabbit(scratch / "rabbit") as rabbit, Index() as index:
        farm = {"broker_url": rabbit.url, "token": "for-the-benchmark"}
        builders = [Builder(scratch / name, index, **farm) for name in ("head", "w1", "w2")]
        try:
            url, store = builders[0].serve("run"), builders[0].store
            for worker in builders[1:]:
                worker.start("worker", "--coordinator", url, program=("-c", INSTANT_WORKER))

            def build(names):
                with store.db.transaction():
                    for name in names:
                        store.queue.add(job(name))
                eventually(lambda: not store.queue.busy(["trixie"]))

            build(f"warm{number}" for number in range(20))
            started = time.perf_counter()
            build(f"p{number}" for number in range(count))
            seconds = time.perf_counter() - started
            assert store.db.value("SELECT count(*) FROM wheels") == count + 20
            print(
                f"coordinator: {count / seconds:.1f} jobs a second, with two workers and the broker beside it"
            )
        finally:
            for builder in builders:
                builder.close()


def pinning(folder):
    """Plan a wheelhouse of pins, each of which requires another, from an empty cache."""
    times = {}
    for count in (500, 5000):
        with Index() as index:
            for number in range(count):
                index.add(packages.wheel(f"p{number}", requires=[f"p{number // 2}"]))
            builder = Builder(folder / f"pins{count}", index, cache_dir=f"cache{count}")
            (builder.home / "r.txt").write_text("".join(f"p{n}==1.0\n" for n in range(count)))
            started = time.perf_counter()
            plan = builder.json("build", "-r", "r.txt", "--with-deps", "-w", "w", "--dry-run")
            times[count] = time.perf_counter() - started
            assert len(plan) == count
    print(
        f"500 pins {times[500]:.1f} s, 5,000 {times[5000]:.1f} s: {times[5000] / times[500]:.1f}x"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        for part in (polling, latency, publishing, diagnosing, coordinating, pinning):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(folder))


if __name__ == "__main__":
    main()
