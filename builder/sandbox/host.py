"""How this machine runs the target's code."""

import contextlib
import functools
import platform
import re
import subprocess
from pathlib import Path

from builder.model.target import ARCH

BINFMT = Path("/proc/sys/fs/binfmt_misc")
EMULATOR_REMEDY = (
    "Run `scripts/setup.sh` from the checkout, or `apt-get install qemu-user-static` and "
    "`systemctl restart systemd-binfmt`."
)


def emulator() -> Path | None:
    """Find the interpreter for the target's code, if containers can use it (the F flag)."""
    for entry in BINFMT.glob("*"):
        with contextlib.suppress(OSError):
            text = entry.read_text()
            usable = text.startswith("enabled") and re.search(r"^flags:.*F", text, re.M)
            if usable and f"magic {ARCH.binfmt_magic}" in text:
                return Path(text.split("interpreter ")[1].split("\n")[0])
    return None


@functools.cache
def runs_target_code() -> bool:
    """Whether the processor runs that code itself, with no emulator."""
    return platform.machine().startswith(tuple(ARCH.host_machines)) and emulator() is None


def debian_arch() -> str | None:
    """Name the architecture to take cross compilers for, if this host has a use for them."""
    if runs_target_code():
        return None
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())


def narrow_debian_arch() -> str | None:
    """Name an architecture that this host may run, with the same word size as the target."""
    kernel_has_it = Path("/proc/sys/abi/vsyscall32").exists()
    return "i386" if debian_arch() == "amd64" and kernel_has_it else None


@functools.cache
def qemu_version() -> str | None:
    if path := emulator():
        with contextlib.suppress(OSError):
            result = subprocess.run(
                [path.resolve(), "--version"], capture_output=True, text=True, check=False
            )
            if match := re.search(r"version (\S+)", result.stdout):
                return match[1]
    return None
