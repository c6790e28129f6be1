"""Plain `pip wheel` under QEMU, `builder build`, and a plain build for the host, side by side."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.cpu_profile import Profile
from builder import files
from builder.model.record import Record
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.sandbox.engine import Run
from builder.sandbox.environments import Interpreter
from builder.sandbox.images import tag_of
from tests.support.running import Builder

SPECS = ("flexgen==0.1.2", "markupsafe==3.0.2", "ujson==5.10.0", "kiwisolver==1.4.7")


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def pip_wheel(lock, links, out):
    """With pip's own build isolation, and the same build requirements from a local folder."""
    name, version = lock.sdist.name, lock.sdist.version
    offline = ["--no-index", "--find-links", str(links), "--no-cache-dir", "--use-pep517"]
    return [
        "wheel",
        "-q",
        "--no-binary",
        name,
        "--no-deps",
        *offline,
        "-w",
        str(out),
        f"{name}=={version}",
    ]


def plain_times(builder, lock, scratch):
    links = files.make_dirs(scratch / f"links-{lock.sdist.name}")
    with BuildServices(builder.settings) as services:
        inputs, image = Pipeline(services).inputs(lock.target), tag_of(lock.target, lock.layers.all)
        for artifact in (lock.sdist, *lock.wheels):
            files.link(inputs.artifact(artifact), links / artifact.filename)
        pip = services.environments.pip(Interpreter(lock.target, image), inputs.artifact)

        def emulated():
            command = [
                "python3",
                "/pip/pip/__pip-runner__.py",
                *pip_wheel(lock, "/links", "/tmp/out"),
            ]
            run = Run(
                image,
                lock.target.architecture,
                command,
                {"/pip": pip, "/links": links},
                {"HOME": "/tmp"},
            )
            assert services.engine.run(run, sys.stderr.buffer.write).status == 0

        def host():
            command = [sys.executable, "-m", "pip", *pip_wheel(lock, links, scratch / "out")]
            subprocess.run(command, check=True)

        return timed(emulated), timed(host)


def main():
    rows, phases, peak, profile = [], Counter(), 0, Profile()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        warm = Builder(scratch / "warm", targets=["bookworm"])
        for result in warm.build(*SPECS).values():
            lock = Record.model_validate_json(Path(result["record"]).read_text()).lock
            fresh = Builder(scratch / result["name"], targets=["bookworm"])
            with profile.recording():
                started = time.perf_counter()
                process = fresh.start("build", f"{result['name']}=={result['version']}")
                _, status, usage = os.wait4(process.pid, 0)
                ours = time.perf_counter() - started
            assert status == 0, fresh.output
            peak = max(peak, usage.ru_maxrss)
            timings = fresh.store.builds.get(1).details().timings
            phases.update(timings | {"start and publish": ours - sum(timings.values())})
            rows.append((result["name"], ours, *plain_times(warm, lock, scratch)))
        helping = min(timed(warm, "--help") for _ in range(5))
        reusing = timed(warm, "build", SPECS[0])
    rows.append(("total", *(sum(row[column] for row in rows) for column in (1, 2, 3))))
    print(
        f"{'seconds':12}{'plain QEMU':>12}{'builder':>10}{'host':>8}{'speed-up':>10}{'of host':>9}"
    )
    for name, ours, plain, host in rows:
        print(
            f"{name:12}{plain:12.1f}{ours:10.1f}{host:8.1f}{plain / ours:9.1f}x{ours / host:8.1f}x"
        )
    print(
        "our time:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in phases.most_common())
    )
    print(profile)
    print(f"--help {helping:.2f} s; reuse {reusing:.2f} s; orchestrator peak {peak / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
