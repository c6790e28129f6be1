"""Runs the commands without which a script cannot go on."""

from __future__ import annotations

import subprocess
import sys

TYPE_CHECKING = False  # importing typing is slow under QEMU
if TYPE_CHECKING:
    from typing import Any


def check(status: int) -> None:
    """Exit as a failed child did."""
    if status:
        sys.exit(status if status > 0 else 128 - status)


def run(*command: str, **options: Any) -> None:
    check(subprocess.run(command, **options).returncode)
