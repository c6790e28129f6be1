"""Installs a wheelhouse as the board would, runs `pip check`, and then any test command."""

from __future__ import annotations

import glob
import os
import subprocess
import sys

import command
import wire

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.plans import OfflinePlan

INSTALL = ("install", "--no-index", "--no-compile", "--no-cache-dir")


def pip(*arguments: str) -> None:
    environment = {**os.environ, "PYTHONPATH": "/pip", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = subprocess.run(["/tmp/venv/bin/python", "-m", "pip", *arguments], env=environment)
    if done.returncode:
        sys.exit(done.returncode)


def main(plan: OfflinePlan) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "/tmp/venv"], check=True)
    pins = ("--require-hashes", "--find-links", "/wheelhouse", "-r", "/wheelhouse/requirements.txt")
    pip(*INSTALL, *pins, *(["--no-deps"] if plan["no_deps"] else []))
    if plan["whole"]:
        pip("check")
    if plan["test"]:
        if for_tests := sorted(glob.glob("/wheelhouse/for-tests/*.whl")):
            pip(*INSTALL, "--no-deps", *for_tests)
        wire.send(installed=True)
        sys.exit(command.run(plan["test"], f"/tmp/venv/bin:{os.environ['PATH']}"))


if __name__ == "__main__":
    main(wire.plan())
