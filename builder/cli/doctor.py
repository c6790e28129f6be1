"""Checks each need of a build, and changes nothing."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from builder.cli import console
from builder.config import Settings
from builder.errors import BuilderError, MachineError
from builder.pipeline.recipes import Recipes
from builder.sandbox import host
from builder.sandbox.engine import Engine
from builder.sandbox.owner import Owner
from builder.text import redact, size
from builder.upstream.client import Upstream
from builder.upstream.debian import default_mirror


def _docker(settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        engine = Engine(Owner(Path(scratch)))
        with engine.api() as api:
            info = api.info()
    if not info.get("MemoryLimit"):
        raise MachineError(
            "Docker cannot limit memory.",
            "Add `cgroup_enable=memory` to the kernel's command line, and reboot.",
        )
    return f"Docker {info['ServerVersion']}"


def _emulator(settings: Settings) -> str:
    if host.runs_arm_itself():
        return "an ARM host, taken to run ARMv7 code itself"
    if not host.emulator():
        raise MachineError("No QEMU for 32-bit ARM is registered.", host.EMULATOR_REMEDY)
    return f"QEMU {host.qemu_version() or 'of unknown version'}"


def _apt(settings: Settings) -> str:
    missing = [tool for tool in ("apt-get", "dpkg-deb") if not shutil.which(tool)]
    if missing or not settings.debian_keyring.exists():
        raise MachineError(
            f"{(missing or [str(settings.debian_keyring)])[0]} is missing.",
            "Run `apt-get install apt dpkg debian-archive-keyring`.",
        )
    return "apt, dpkg and Debian's keyring"


def _mirror(settings: Settings) -> str:
    mirror = settings.debian_mirror or default_mirror()
    http = Upstream(settings.replace(upstream_attempts=2)).http
    for suite in (name for name in settings.targets if name not in settings.target):
        http.get(f"{mirror}dists/{suite}/Release", 8 << 20)
    return redact(mirror)


def _upstream(settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        upstream = Upstream(settings.replace(cache_dir=Path(scratch), upstream_attempts=2))
        upstream.project("wheel")
    return upstream.url


def _directory(path: Path, settings: Settings) -> str:
    nearest = next(one for one in (path, *path.parents) if os.path.exists(one))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise MachineError(f"{nearest} is not a writable folder.", "Choose another directory.")
    if path == settings.cache_dir and os.statvfs(nearest).f_flag & os.ST_NOEXEC:
        raise MachineError(f"{nearest} is mounted noexec.", "Set BUILDER_CACHE_DIR elsewhere.")
    free = shutil.disk_usage(nearest).free
    if free < settings.storage.min_free:
        raise MachineError(f"{path} has only {size(free)} free.", "Make room, or run `builder gc`.")
    return f"{path}, {size(free)} free"


CHECKS: dict[str, Callable[[Settings], str]] = {
    "docker": _docker,
    "emulator": _emulator,
    "apt": _apt,
    "mirror": _mirror,
    "upstream": _upstream,
    "data": lambda settings: _directory(settings.data_dir, settings),
    "cache": lambda settings: _directory(settings.cache_dir, settings),
    "recipes": lambda settings: f"for {len(Recipes(settings).entries)} projects",
}


def main(arguments: argparse.Namespace) -> int:
    settings = console.settings(arguments)
    if sys.platform != "linux":
        raise MachineError("builder runs only on Linux.", "Use a Linux machine or virtual machine.")
    status = 0
    for name, check in CHECKS.items():
        try:
            console.say(f"ok    {name:9} {check(settings)}")
        except BuilderError as error:
            console.say(f"FAIL  {name:9} {error.message}\n{'':16}{error.remedy}")
            status = 3
    return status
