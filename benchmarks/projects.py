"""An author's jobs, on real projects' unchanged sdists, unpacked as if they were the user's own.

Python 3.11 is that of the copy of the official image, which own_image.py makes.
"""

import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.own_image import KEPT, SUITE, official_image, run, tools
from builder.pipeline.build_services import BuildServices
from tests.support.running import Builder

WITH_CIBUILDWHEEL = ("lru-dict==1.4.1", "kiwisolver==1.5.1", "cramjam==2.15.1")
EDITED, EDITED_FILE = "sentencepiece==0.2.1", "sentencepiece/src/util.cc"
# Its own tests train models, which takes over a minute emulated, however little was compiled.
SHORT_TEST = """python -c 'import sentencepiece as s
assert s.SentencePieceProcessor("{source}/test/test_model.model").encode("a test")'"""


def unpacked(builder, spec):
    name, version = spec.split("==")
    with BuildServices(builder.settings) as services:
        sdist = next(one for one in services.index.project(name).release(version) if one.is_sdist)
        shutil.rmtree(builder.home / name, ignore_errors=True)
        path = services.index.download(sdist)
        shutil.unpack_archive(path, builder.home / name, "gztar", filter="data")
    (folder,) = (builder.home / name).iterdir()
    return folder


def publish(builder, spec):
    """Build for two Pythons with the project's own tests, and check the files as PyPI would."""
    folder = unpacked(builder, spec)
    pythons = ("--python", "3.11", "--python", "3.13")
    for result in builder.json("build", folder, *pythons, "--dist", folder / "dist"):
        if result["name"] == spec.partition("==")[0]:
            print(result["target"], Path(result["wheel"]).name, result["tested"], flush=True)
            assert result["tested"] == "tests"
    wheels = sorted(folder.glob("dist/*"))
    run(tools() / "twine", "check", *wheels)
    for wheel in wheels:
        run(tools() / "auditwheel", "show", wheel)


def edit(home):
    """Time a clean build, and one after a change to one line."""
    builder, seconds = Builder(home, targets=[SUITE]), []
    folder = unpacked(builder, EDITED)
    builder("shell", folder, "--command", "true")  # so that neither time has downloads or images
    for line in ("\n", "int sentencepiece_edited = 1;\n"):
        with (folder / EDITED_FILE).open("a") as file:
            file.write(line)
        started = time.perf_counter()
        result = builder.json("build", folder, "--test-command", SHORT_TEST)[0]
        seconds.append(time.perf_counter() - started)
    print(f"{EDITED}: {seconds[0]:.0f} s, and {seconds[1]:.0f} s after an edit", flush=True)
    print(builder.json("verify", Path(result["wheel"]).name)[0]["detail"])


def main():
    for case in sys.argv[1:] or (*WITH_CIBUILDWHEEL, "edit"):
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            if case == "edit":
                edit(Path(folder))
                continue
            builder = Builder(KEPT / "projects", targets=[SUITE])
            builder.configure(python_image=stack.enter_context(official_image()))
            publish(builder, case)


if __name__ == "__main__":
    main()
