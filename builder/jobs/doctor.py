"""Checks each need of a build, and changes nothing."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from builder.config import Settings
from builder.errors import MachineError
from builder.model.target import ARCH
from builder.pipeline.context import BuildContext, open_context
from builder.pipeline.recipes import Recipes
from builder.sandbox import host
from builder.sandbox.toolchains import rust
from builder.sandbox.toolchains.build_tools import PROGRAMS
from builder.text import redact, size
from builder.upstream.apt import default_mirror


@contextlib.contextmanager
def _trial_context(settings: Settings) -> Iterator[BuildContext]:
    """Open the services on throw-away directories, and with little patience."""
    with tempfile.TemporaryDirectory() as scratch:
        places = {"data_dir": Path(scratch), "cache_dir": Path(scratch), "recipes": ()}
        with open_context(settings.replace(**places, upstream_attempts=2)) as context:
            yield context


def _docker(settings: Settings) -> str:
    with _trial_context(settings) as context, context.engine.api() as api:
        info = api.info()
    if not info.get("MemoryLimit"):
        raise MachineError(
            "Docker cannot limit memory.",
            "Add `cgroup_enable=memory` to the kernel's command line, and reboot.",
        )
    return f"Docker {info['ServerVersion']}"


def _emulator(settings: Settings) -> str:
    if host.runs_target_code():
        return f"this host is taken to run {ARCH.machine} code itself"
    if not host.emulator():
        raise MachineError(f"No QEMU for {ARCH.machine} is registered.", host.EMULATOR_REMEDY)
    return f"QEMU {host.qemu_version() or 'of unknown version'}"


def _native(settings: Settings) -> str:
    if host.runs_target_code():
        return "every tool"
    if not settings.accel:
        return "no tool, since accel is off"
    tools = ["C, C++ and Fortran compilers"] if host.debian_arch() and settings.strip else []
    if host.narrow_debian_arch():
        tools += ["linker", "Python", *(program.name for program in PROGRAMS)]
    if host.debian_arch() == rust.HOST_ARCH:
        tools.append("Rust")
    return f"{', '.join(tools) or 'no tool'}; each log says what its build used"


def _apt(settings: Settings) -> str:
    if not shutil.which("apt-get"):
        raise MachineError("apt-get is missing.", "Use a Debian or Ubuntu machine.")
    if not settings.debian_keyring.exists():
        raise MachineError(
            f"{settings.debian_keyring} is missing.",
            "Run `apt-get install debian-archive-keyring`.",
        )
    return "apt and Debian's keyring"


def _mirror(settings: Settings) -> str:
    mirror = settings.debian_mirror or default_mirror()
    with _trial_context(settings) as context:
        for suite in (name for name in settings.targets if name not in settings.target):
            context.http.get(f"{mirror}dists/{suite}/Release", 8 << 20)
    return redact(mirror)


def _upstream(settings: Settings) -> str:
    with _trial_context(settings) as context:
        context.index.project("wheel")
        return context.index.url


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


# Each says what it found, or raises an error with the remedy.
CHECKS: dict[str, Callable[[Settings], str]] = {
    "docker": _docker,
    "emulator": _emulator,
    "native": _native,
    "apt": _apt,
    "mirror": _mirror,
    "upstream": _upstream,
    "data": lambda settings: _directory(settings.data_dir, settings),
    "cache": lambda settings: _directory(settings.cache_dir, settings),
    "recipes": lambda settings: f"for {len(Recipes(settings).entries)} projects",
}
