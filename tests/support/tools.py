"""The installers that users have, as they would run them."""

import os
import subprocess
import sys
import venv

from builder import files
from tests.support.running import CACHE


def program(name):
    """uv comes with builder. Current pip and Poetry are installed once, into the shared cache."""
    if name == "uv":
        from uv import find_uv_bin

        return find_uv_bin()
    folder = CACHE / "installers"
    with files.locked(CACHE / "locks/installers"):
        if not (folder / "ready").exists():
            venv.create(folder, clear=True, symlinks=True)
            install = [program("uv"), "pip", "install", "-q", "--system-certs", "--python", folder]
            subprocess.run([*install, "pip", "poetry", "poetry-plugin-export"], check=True)
            (folder / "ready").touch()
    return folder / "bin" / name


def run(name, *arguments, cwd, env=None, **options):
    """Run a tool with none of this user's settings, and return what it prints."""
    clean = {
        "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin",
        "HOME": str(cwd / ".home"),
        "POETRY_KEYRING_ENABLED": "false",
        "POETRY_VIRTUALENVS_CREATE": "false",
        "UV_PYTHON": sys.executable,
    }
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=clean | (env or {}), capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
