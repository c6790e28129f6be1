"""Runs a test command with sh, in an empty folder, so that no source hides what is installed."""

from __future__ import annotations

import os
import subprocess
import sys

import wire

TYPE_CHECKING = False  # builder is not installed in the container
if TYPE_CHECKING:
    from builder.sandbox.plans import CommandPlan, SourcePlan


def unpack(source: SourcePlan) -> str:
    """Unpack the sdist, which the host has found safe, and return its folder."""
    import shutil
    import warnings

    warnings.simplefilter("ignore", DeprecationWarning)  # of tarfile's default filter
    shutil.unpack_archive("/in/sdist", "/tmp/source", "zip" if source["zip"] else "tar")
    return os.path.join("/tmp/source", source["top"]).rstrip("/")


def run(plan: CommandPlan, path: str) -> int:
    command = plan["command"]
    if plan["source"]:
        command = command.replace("{source}", unpack(plan["source"]))
    os.mkdir("/tmp/work")
    environment = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    status = subprocess.run(["sh", "-c", command], cwd="/tmp/work", env=environment).returncode
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(run(wire.plan(), os.environ["PATH"]))
