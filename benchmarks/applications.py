"""Large real cases, each built from nothing and then used in a clean target container."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from builder import files
from tests.support.rabbit import Rabbit
from tests.support.running import PROJECT, Builder, eventually, on_board

BOARD = """requests
cffi==1.17.1
PyYAML==6.0.2
psutil==6.1.1
spidev==3.6
Pillow==10.4.0
paho-mqtt
pywin32; sys_platform == "win32"
"""
FARM = (
    *("flexgen==0.1.2", "docopt==0.6.2", "markupsafe==3.0.2", "msgpack==1.1.0", "psutil==6.1.1"),
    *("spidev==3.6", "RPi.GPIO==0.7.1", "tomli==2.0.1", "iniconfig==2.0.0", "pylibsrtp==0.10.0"),
)


def timed(title, function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    print(f"{title}: {time.perf_counter() - started:.1f} s", flush=True)
    return result


def wheelhouse(builder, target, use, *things):
    house = builder.home / "house"
    arguments = (*things, "--with-deps", "--target", target, "-w", house)
    results = timed("first run", builder.build, *arguments)
    timed("second run", builder.build, *arguments)
    built = [name for name, result in results.items() if result["status"] == "built"]
    print(f"{len(list(house.glob('*.whl')))} wheels; built here: {', '.join(built)}")
    image = builder.image(target, "python3-pip", *(house / "apt-packages.txt").read_text().split())
    install = "pip install -q --no-compile --break-system-packages --root-user-action ignore -I"
    offline = "--no-index --find-links /house --require-hashes -r /house/requirements.txt"
    print(on_board(image, f"{install} {offline}\n{use}", {"/house": house}), flush=True)


def board(builder):
    (builder.home / "r.txt").write_text(BOARD)
    use = """python3 -c '
import cffi, paho.mqtt, psutil, requests, spidev, yaml.cyaml
from PIL import Image
Image.new("RGB", (9, 9)).save("/tmp/x.jpg")
print(Image.open("/tmp/x.jpg").format)'"""
    wheelhouse(builder, "bookworm", use, "-r", "r.txt")


def octoprint(builder):
    (builder.home / "r.txt").write_text("OctoPrint==1.11.0")
    wheelhouse(builder, "bookworm", "octoprint --version", "-r", "r.txt")


def numpy(builder):
    use = "python3 -c 'import numpy as n; a = n.arange(4.0).reshape(2, 2); print((a @ a).tolist())'"
    wheelhouse(builder, "bookworm", use, "numpy==2.2.6")


def worker(builder):
    """builder itself, with its Celery extra, as a board would install it."""
    copy = shutil.copytree(PROJECT, builder.home / "source", ignore=shutil.ignore_patterns(".*"))
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "sdist"], cwd=copy, check=True
    )
    (builder.home / "r.txt").write_text(f"{next(copy.glob('dist/*'))}\nbuilder[celery]")
    use = "python3 -c 'import builder.cli.worker, celery'; builder worker --help | head -n 1"
    wheelhouse(builder, "trixie", use, "-r", "r.txt")


def rust(builder):
    for spec in ("bcrypt==4.2.1", "rpds-py==0.22.3"):
        timed(f"{spec} build", builder.build, spec, "--target", "trixie")
        timed(f"{spec} verify", builder, "verify", spec)


def farm(builder):
    """The same releases on one machine and on two workers. pylibsrtp needs cffi built first."""
    alone = builder.build(*FARM)
    with Rabbit(builder.home / "rabbit") as rabbit:
        settings = {"broker_url": rabbit.url, "token": "for-the-benchmark", "jobs": 1}
        watch = {"projects": FARM, "skip_upstream_wheels": False}
        head = Builder(builder.home / "head", **settings, watch=watch)
        workers = [Builder(files.make_dirs(builder.home / name), **settings) for name in ("a", "b")]
        try:
            url = head.serve("run")
            for one in workers:
                one.configure(cache_dir=str(one.home / "cache"))
                one.start("worker", "--coordinator", url)
            eventually(lambda: alone.keys() <= set(head.store.builds.project_names()), 3600)
        finally:
            for one in (head, *workers):
                one.close()
    same = [
        n
        for n, r in alone.items()
        if [w.sha256 for w in head.store.wheels.of_project(n)] == [r["sha256"]]
    ]
    print(f"{len(same)} of {len(alone)} wheels are the same on the farm as on one machine")
    assert len(same) == len(alone)


def main():
    cases = {case.__name__: case for case in (board, octoprint, numpy, worker, rust, farm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--data", help="build into this data directory, reusing its wheels")
    arguments = parser.parse_args()
    for name in arguments.cases or cases:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            settings = {"data_dir": arguments.data} if arguments.data else {}
            cases[name](Builder(Path(folder, "home"), **settings))


if __name__ == "__main__":
    main()
