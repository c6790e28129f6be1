"""Builds the corpus twice, on hosts made to differ as far as one machine allows, and compares."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import corpus
from builder.model.record import Record

PROJECT = Path(__file__).parent.parent
WITH_ZLIB_NG = (
    "import sys; from zlib_ng import zlib_ng; sys.modules['zlib'] = zlib_ng;"
    "from builder.cli import main; sys.exit(main())"
)


def other_python(wanted, folder):
    """A second installation of builder, on another Python if the machine has one."""
    for name in [wanted] if wanted else [f"python3.{minor}" for minor in range(20, 10, -1)]:
        path = shutil.which(name)
        differs = f"import sys; sys.exit(sys.version == {sys.version!r})"
        if path and subprocess.run([path, "-c", differs], capture_output=True).returncode == 0:
            break
    else:
        path = sys.executable
        print("note: there is no second Python here; give one with --python")
    subprocess.run([path, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", PROJECT, "zlib-ng"], check=True)
    return folder / "bin/python"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="the interpreter of the second builder")
    parser.add_argument("--first", type=Path, help="the data directory of the first builds")
    parser.add_argument("--target", default="trixie", help="whose rows of the corpus to build")
    arguments = parser.parse_args()
    wanted = [row for row in corpus.rows([arguments.target]) if row["expect"] == "built"]
    with (
        tempfile.TemporaryDirectory() as disk,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        ThreadPoolExecutor() as pool,
    ):
        python = other_python(arguments.python, Path(disk, "venv"))
        clock = ["faketime", "-m", "-f", "+3d"] if shutil.which("faketime") else []
        if not clock:
            print("note: faketime is not installed, so the clocks differ only by the wait")
        runnable = not os.statvfs(memory).f_flag & os.ST_NOEXEC
        cores = sorted(os.sched_getaffinity(0))

        def on_one_core(lane):
            return corpus.build(
                wanted[lane :: len(cores)],
                Path(memory, f"other data {lane}"),
                command=["taskset", "-c", str(cores[lane]), *clock, python, "-Ic", WITH_ZLIB_NG],
                env={
                    "BUILDER_CACHE_DIR": str(Path(memory if runnable else disk, "cache")),
                    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
                    "LC_ALL": "C",
                    "TZ": "Pacific/Kiritimati",
                },
                umask=0o077,
            )

        # One build at a time, so that each has every core.
        first = corpus.build(wanted, arguments.first or Path(disk, "data"), "-j1", umask=0o022)
        second = {
            k: v for part in pool.map(on_one_core, range(len(cores))) for k, v in part.items()
        }
        same = {"no": [], "yes": []}
        for row in wanted:
            pair = first[corpus.key(row)], second[corpus.key(row)]
            equal = pair[0]["sha256"] is not None and pair[0]["sha256"] == pair[1]["sha256"]
            same[row["compiled"]].append(equal)
            print(f"{'same   ' if equal else 'DIFFERS'} {row['release']:22} {explain(*pair)}")
    for title, results in (("pure", same["no"]), ("compiled", same["yes"])):
        print(f"{title}: {sum(results)} of {len(results)} ({sum(results) / len(results):.0%})")
    return not all(same["no"] + same["yes"])


def explain(first, second):
    if not (first["record"] and second["record"]):
        return first["detail"] or second["detail"]
    one, two = (Record.model_validate_json(Path(r["record"]).read_text()) for r in (first, second))
    unequal = [path for path in one.files | two.files if one.files.get(path) != two.files.get(path)]
    locks = "" if one.lock == two.lock else " (the locks differ)"
    return (", ".join(unequal) or one.sha256[:16]) + locks


if __name__ == "__main__":
    sys.exit(main())
