"""Times a newcomer's first build, with the latest release and with today's code.

Each starts from an empty cache and no images, so this deletes builder's images.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.compatibility import RELEASES, install
from benchmarks.cpu_profile import Profile
from benchmarks.speed import timed
from builder.text import size
from tests.support.running import Builder


def disk_use(path):
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


def first_run(title, python):
    with tempfile.TemporaryDirectory() as folder:
        home, cache = Path(folder, "home"), Path(folder, "cache")
        Builder(Path(folder, "pruner"))("images", "prune", "--all")
        builder = Builder(home, None, python, cache_dir=str(cache), targets=["trixie"])
        with Profile().recording() as profile:
            seconds = timed(builder, "build", "flexgen==0.1.2")
        images = sum(image["size"] for image in builder.json("images"))
        print(
            f"{title}: {seconds:.0f} s; data {size(disk_use(builder.data))}, "
            f"cache {size(disk_use(cache))}, images {size(images)}\n{profile}",
            flush=True,
        )
    return seconds


def main():
    before = first_run(RELEASES[-1], install(RELEASES[-1])[0])
    today = first_run("today", sys.executable)
    print(f"today takes {today / before:.0%} of the time")


if __name__ == "__main__":
    main()
