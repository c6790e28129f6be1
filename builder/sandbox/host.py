"""How this machine runs the target's code."""

import contextlib
import functools
import platform
import re
import subprocess
from pathlib import Path

from builder.model import Architecture

BINFMT = Path("/proc/sys/fs/binfmt_misc")
_X86_64_MAGIC = "7f454c4602010100000000000000000002003e00"


def emulator(magic: str) -> Path | None:
    """Find the interpreter for the programs that start so, if containers can use it."""
    for entry in BINFMT.glob("*"):
        with contextlib.suppress(OSError):
            text = entry.read_text()
            # Containers need the F flag, with which the kernel keeps the interpreter open.
            usable = text.startswith("enabled") and re.search(r"^flags:.*F", text, re.M)
            if usable and f"magic {magic}" in text:
                return Path(text.split("interpreter ")[1].split("\n")[0])
    return None


@functools.cache
def runs(architecture: Architecture) -> bool:
    """Whether the processor runs that code itself, with no emulator."""
    is_kin = platform.machine().startswith(architecture.host_machines)
    return is_kin and emulator(architecture.binfmt_magic) is None


def can_run(architecture: Architecture) -> bool:
    """Whether containers can run that code, emulated if need be."""
    return runs(architecture) or emulator(architecture.binfmt_magic) is not None


def runs_x86_64() -> bool:
    """Whether containers can run x86-64 programs, emulated if need be."""
    return platform.machine() == "x86_64" or emulator(_X86_64_MAGIC) is not None


def debian_arch(target: Architecture) -> str | None:
    """Name the architecture to take cross compilers for, if this host has a use for them."""
    if runs(target):
        return None
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())


def debian_arch_as_wide(target: Architecture) -> str | None:
    """Name an architecture that this host may run, with the same word size as the target."""
    if target.elf_class == 64:
        return debian_arch(target)
    kernel_has_it = Path("/proc/sys/abi/vsyscall32").exists()
    return "i386" if debian_arch(target) == "amd64" and kernel_has_it else None


@functools.cache
def qemu_version(architecture: Architecture) -> str | None:
    if path := emulator(architecture.binfmt_magic):
        with contextlib.suppress(OSError):
            result = subprocess.run(
                [path.resolve(), "--version"], capture_output=True, text=True, check=False
            )
            if match := re.search(r"version (\S+)", result.stdout):
                return match[1]
    return None
