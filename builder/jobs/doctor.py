"""Checks each need of a build, and changes nothing."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from builder.config import Settings
from builder.errors import DockerError, MachineError
from builder.model.recipe import Limits
from builder.model.target import ARCH, shipped_targets
from builder.pipeline.context import BuildContext, open_context
from builder.pipeline.recipes import Recipes
from builder.sandbox import host, remedies
from builder.sandbox.engine import Run
from builder.sandbox.toolchains import rust
from builder.sandbox.toolchains.build_tools import PROGRAMS
from builder.text import one_line, redact, size


@contextlib.contextmanager
def _trial_context(settings: Settings) -> Iterator[BuildContext]:
    """Open the services on throw-away directories, and with little patience."""
    with tempfile.TemporaryDirectory() as scratch:
        places = {"data_dir": Path(scratch), "cache_dir": Path(scratch), "recipes": ()}
        with open_context(settings.replace(**places, upstream_attempts=2)) as context:
            yield context


def _docker(settings: Settings) -> str:
    with _trial_context(settings) as context, context.engine.api() as api:
        info, version = api.info(), api.version()
    is_podman = any("Podman" in part["Name"] for part in version.get("Components", ()))
    name = "Podman" if is_podman else "Docker"
    if "name=rootless" in (info.get("SecurityOptions") or ()) and info["CgroupVersion"] == "1":
        raise MachineError(
            f"Rootless {name} cannot limit a build's memory or processes under cgroup v1.",
            "Add `systemd.unified_cgroup_hierarchy=1` to the kernel's command line, and reboot.",
        )
    if not info.get("MemoryLimit"):
        raise MachineError(
            f"{name} cannot limit memory.",
            "Add `cgroup_enable=memory` to the kernel's command line, and reboot.",
        )
    return f"{name} {info['ServerVersion']}"


def _emulator(settings: Settings) -> str:
    if host.runs_target_code():
        return "none, as this host is ARM; the next check tries that"
    if not host.emulator():
        raise MachineError(f"No QEMU for {ARCH.machine} is registered.", remedies.for_emulator())
    return f"QEMU {host.qemu_version() or 'of unknown version'}"


def _container(settings: Settings) -> str:
    """Run the target's code in a container that has the cache and data directories mounted."""
    places = [_nearest(settings.cache_dir), _nearest(settings.data_dir)]
    mounts = {f"/mounted{number}": place for number, place in enumerate(places)}
    output = bytearray()
    with _trial_context(settings) as context:
        image = next((one.tag for one in context.images.list() if one.role == "runtime"), None)
        if image is None:
            return "not tried, since there is no image yet; `builder images build` makes one"
        run = Run(image, ["stat", "--format=%i", *mounts], mounts, limits=Limits(time=60))
        try:
            status = context.engine.run(run, output.extend).status
        except DockerError as error:
            if "bind source path" not in error.message:
                raise
            status = 0  # the comparison below says what is wrong
    if status:
        said = one_line(output.decode(errors="replace"))
        raise MachineError(f"An {ARCH.machine} container failed: {said}", remedies.for_emulator())
    if output.split() != [b"%d" % place.stat().st_ino for place in places]:
        raise MachineError(
            f"Docker does not see {' or '.join(map(str, places))} as this user does.",
            "Use an engine on this machine. snap's cannot see hidden folders: install docker.io, "
            "or set BUILDER_CACHE_DIR and BUILDER_DATA_DIR to plain folders in your home.",
        )
    return f"{ARCH.machine} code runs, with the cache and data directories mounted"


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
    """Have apt fetch each suite's lists, since only that proves that it trusts their signature."""
    suites = [name for name in settings.targets if name not in settings.target]
    with _trial_context(settings) as context:
        archives = [context.debian.archive(suite) for suite in suites or [*shipped_targets()][-1:]]
        for archive in archives:
            archive.update()
        return "; ".join(
            f"{one.suite} from {redact(one.mirror)}, signed, "
            + ("with" if one.security_mirror else "but it has no")
            + " security updates"
            for one in archives
        )


def _upstream(settings: Settings) -> str:
    with _trial_context(settings) as context:
        context.index.project("wheel")
        return context.index.url


def _nearest(path: Path) -> Path:
    return next(one for one in (path, *path.parents) if os.path.exists(one))


def _directory(path: Path, settings: Settings) -> str:
    nearest = _nearest(path)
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
    "container": _container,
    "native": _native,
    "apt": _apt,
    "mirror": _mirror,
    "upstream": _upstream,
    "data": lambda settings: _directory(settings.data_dir, settings),
    "cache": lambda settings: _directory(settings.cache_dir, settings),
    "recipes": lambda settings: f"for {len(Recipes(settings).entries)} projects",
}
