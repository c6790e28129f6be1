"""Checks each need of a build, and changes nothing."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from builder.config import Settings
from builder.errors import DockerError, MachineError
from builder.model import Architecture, Limits, shipped_targets
from builder.pipeline.build_services import BuildServices
from builder.pipeline.plan.recipes import Recipes
from builder.sandbox import Run, host, remedies
from builder.sandbox.base_images import repository_of
from builder.sandbox.toolchains import rust
from builder.sandbox.toolchains.build_tools import TOOLS
from builder.text import one_line, redact, size


@contextlib.contextmanager
def _trial(settings: Settings) -> Iterator[BuildServices]:
    """Open the services on throw-away directories, and with little patience."""
    with tempfile.TemporaryDirectory() as scratch:
        places = {"data_dir": Path(scratch), "cache_dir": Path(scratch), "recipes": ()}
        with BuildServices(settings.replace(**places, upstream_attempts=2)) as services:
            yield services


def _docker(settings: Settings) -> str:
    with _trial(settings) as services, services.engine.api() as api:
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


def _emulator(settings: Settings, architecture: Architecture) -> str:
    if host.runs(architecture):
        return "none, as this host is ARM; the next check tries that"
    if not host.emulator(architecture.binfmt_magic):
        raise MachineError(
            f"No QEMU for {architecture.machine} is registered.",
            remedies.for_emulator(architecture.qemu),
        )
    version = host.qemu_version(architecture) or "of unknown version"
    return f"QEMU {version} for {architecture.machine}"


def _container(settings: Settings, architecture: Architecture) -> str:
    """Run the target's code in a container that has the cache and data directories mounted."""
    places = [_nearest(settings.cache_dir), _nearest(settings.data_dir)]
    mounts = {f"/mounted{number}": place for number, place in enumerate(places)}
    output = bytearray()
    with _trial(settings) as services:
        tags = (one.tag for one in services.images.list() if one.role == "runtime")
        image = next((tag for tag in tags if tag.startswith(repository_of(architecture))), None)
        if image is None:
            return "not tried, since there is no image yet; `builder images build` makes one"
        run = Run(image, architecture, ["stat", "-c%i", *mounts], mounts, limits=Limits(time=60))
        try:
            status = services.engine.run(run, output.extend).status
        except DockerError as error:
            if "bind source path" not in error.message:
                raise
            status = 0  # the comparison below says what is wrong
    if status:
        said = one_line(output.decode(errors="replace"))
        raise MachineError(
            f"An {architecture.machine} container failed: {said}",
            remedies.for_emulator(architecture.qemu),
        )
    if output.split() != [b"%d" % place.stat().st_ino for place in places]:
        raise MachineError(
            f"Docker does not see {' or '.join(map(str, places))} as this user does.",
            "Use an engine on this machine. snap's cannot see hidden folders: install docker.io, "
            "or set BUILDER_CACHE_DIR and BUILDER_DATA_DIR to plain folders in your home.",
        )
    return f"{architecture.machine} code runs, with the cache and data directories mounted"


def _native(settings: Settings, architecture: Architecture) -> str:
    if host.runs(architecture):
        return "every tool"
    if not settings.accel:
        return "no tool, since accel is off"
    tools = []
    if host.debian_arch(architecture) and settings.strip:
        tools.append("C, C++ and Fortran compilers")
    if host.debian_arch_as_wide(architecture):
        tools.append("linker")
    if host.debian_arch(architecture):
        tools += ["Cython", "meson", "pip", *(tool.name for tool in TOOLS)]
    if host.debian_arch(architecture) == rust.HOST_ARCH:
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
    shipped = shipped_targets()
    chosen = [shipped[name] for name in settings.targets if name in shipped]
    with _trial(settings) as services:
        archives = [
            services.debian.archive(one)
            for one in chosen or [shipped[name] for name in Settings().targets]
        ]
        for archive in archives:
            archive.update()
        return "; ".join(
            f"{one.suite} for {one.arch} from {redact(one.mirror)}, signed, "
            + ("with" if one.security_mirror else "but it has no")
            + " security updates"
            + "".join(f", and {added.address}" for added in one.added)
            for one in archives
        )


def _upstream(settings: Settings) -> str:
    with _trial(settings) as services:
        services.index.project("wheel")
        return services.index.url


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


def _for_each(check: Callable[[Settings, Architecture], str]) -> Callable[[Settings], str]:
    def check_each(settings: Settings) -> str:
        return "; ".join(dict.fromkeys(check(settings, one) for one in settings.architectures))

    return check_each


# Each says what it found, or raises an error with the remedy.
CHECKS: dict[str, Callable[[Settings], str]] = {
    "docker": _docker,
    "emulator": _for_each(_emulator),
    "container": _for_each(_container),
    "native": _for_each(_native),
    "apt": _apt,
    "mirror": _mirror,
    "upstream": _upstream,
    "data": lambda settings: _directory(settings.data_dir, settings),
    "cache": lambda settings: _directory(settings.cache_dir, settings),
    "recipes": lambda settings: f"for {len(Recipes(settings).entries)} projects",
}
