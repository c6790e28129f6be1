"""Installs a wheelhouse as the board would, then runs `pip check`."""

from __future__ import annotations

import os
import subprocess
import sys

import wire

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.plans import OfflinePlan

if __name__ == "__main__":
    environment = {**os.environ, "PYTHONPATH": "/pip", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "/tmp/venv"], check=True)
    install = ["install", "--no-index", "--require-hashes", "--no-compile", "--no-cache-dir"]
    install += ["--find-links", "/wheelhouse", "-r", "/wheelhouse/requirements.txt"]
    plan: OfflinePlan = wire.plan()
    steps = [install, ["check"]] if plan["whole"] else [[*install, "--no-deps"]]
    for arguments in steps:
        command = ["/tmp/venv/bin/python", "-m", "pip", *arguments]
        if status := subprocess.run(command, env=environment, check=False).returncode:
            sys.exit(status)
