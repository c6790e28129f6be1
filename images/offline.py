"""Installs a wheelhouse as the board would, then runs `pip check`."""

import os
import subprocess
import sys

import wire

if __name__ == "__main__":
    environment = {**os.environ, "PYTHONPATH": "/pip", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "/tmp/venv"], check=True)
    install = ["install", "--no-index", "--require-hashes", "--no-compile", "--no-cache-dir"]
    install += ["--find-links", "/wheelhouse", "-r", "/wheelhouse/requirements.txt"]
    whole = wire.plan()["whole"]
    for arguments in (install, ["check"]) if whole else ([*install, "--no-deps"],):
        command = ["/tmp/venv/bin/python", "-m", "pip", *arguments]
        if status := subprocess.run(command, env=environment, check=False).returncode:
            sys.exit(status)
