"""Installs a wheelhouse as the board would, runs `pip check`, and then any test command."""

from __future__ import annotations

import glob
import os
import sys

from images import wire
from images.steps import test_command
from images.support.children import run

INSTALL = ("install", "--no-index", "--no-compile", "--no-cache-dir")


def pip(*arguments: str) -> None:
    environment = {**os.environ, "PYTHONPATH": "/pip", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    run("/tmp/venv/bin/python", "-m", "pip", *arguments, env=environment)


def main(args: wire.InstallArgs) -> None:
    run(sys.executable, "-m", "venv", "--without-pip", "/tmp/venv")
    pins = ("--require-hashes", "--find-links", "/wheelhouse", "-r", "/wheelhouse/requirements.txt")
    pip(*INSTALL, *pins, *(["--no-deps"] if args["no_deps"] else []))
    if args["whole"]:
        pip("check")
    if args["test"]:
        if for_tests := sorted(glob.glob("/wheelhouse/for-tests/*.whl")):
            pip(*INSTALL, "--no-deps", *for_tests)
        wire.send("Finished")
        os.environ["PATH"] = f"/tmp/venv/bin:{os.environ['PATH']}"
        test_command.main(args["test"])
