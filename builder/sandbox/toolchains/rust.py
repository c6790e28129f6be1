"""Debian's Rust for x86-64, as a cross compiler.

Its output is not the emulated compiler's, so unlike the other native tools it is in the lock, and
every rebuild uses it. images/shims/rust.sh makes it pass for the target's own.
"""

import posixpath
import re
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

from builder.errors import MachineError
from builder.keys import key_of
from builder.model import Deb, Target
from builder.model.architecture import ARCHITECTURES
from builder.sandbox import debs, host, remedies
from builder.sandbox.toolchains.packages import source_version
from builder.sandbox.toolchains.relocation import relocate
from builder.threads import in_parallel
from builder.upstream import Cache, Debian

MOUNT = "/cross-rust"
HOST_ARCH = "amd64"
_STANDARD_LIBRARY = re.compile(r"libstd-rust.*-dev")
_TRIPLES = ("x86_64-unknown-linux-gnu", *(one.rust_triple for one in ARCHITECTURES.values()))
_STANDARD_FOLDERS = tuple(f"lib/rustlib/{triple}/lib" for triple in _TRIPLES)
# GCC and ld are here to link build scripts and macros, which run on x86-64.
_PROGRAM = re.compile(r"(cargo|rustc)|x86_64-linux-gnu-(?:(gcc)-\d+|(ld)\.bfd)")
_LINKER_SCRIPTS = ("libc.so", "libm.so")  # these name other libraries by their full paths
_LIBRARY_FOLDER = re.compile(r"lib/(x86_64-linux-gnu|gcc/x86_64-linux-gnu/\d+)")


def time_variables(bits: int) -> dict[str, str]:
    """Set the width of the libc crate's time_t, by both names of its option (from 0.2.173)."""
    names = ("RUST_LIBC_UNSTABLE_GNU_TIME_BITS", "CARGO_CFG_LIBC_UNSTABLE_GNU_TIME_BITS")
    return dict.fromkeys(names, str(bits))


def environment_for(target: Target, apt: Sequence[str]) -> dict[str, str]:
    """Give Rust the 64-bit time_t of Debian's libraries, if the build installs any.

    glibc alone serves either width, and some crates compile only with the default of 32 bits.
    """
    has_libraries = any(package.endswith("-dev") for package in apt)
    return time_variables(64) if has_libraries and target.has_widened_time else {}


def resolve_cross_rust(debian: Debian, target: Target) -> tuple[Deb, ...]:
    """List the packages of the cross compiler, or none if it cannot be used here."""
    if host.debian_arch(target.architecture) != HOST_ARCH:
        return ()
    tools = debian.archive(target, HOST_ARCH).resolve(target.rust_packages)
    emulated = debian.archive(target).resolve(target.rust_packages)
    standard = [deb for deb in (*tools, *emulated) if _STANDARD_LIBRARY.fullmatch(deb.name)]
    # rustc refuses a standard library that another version compiled.
    if len({source_version(deb.version) for deb in standard}) != 1:
        return ()
    return *tools, standard[-1]


def mounts(packages: Sequence[Deb], cache: Cache, fetch: Callable[[Deb], Path]) -> dict[str, Path]:
    """Unpack the cross compiler, and say where a container needs its parts."""
    if not host.runs_x86_64():
        raise MachineError(
            "The lock names Rust for x86-64, which this host cannot run.",
            remedies.for_emulator("x86_64"),
        )

    def make(root: Path) -> None:
        in_parallel(lambda deb: debs.copy_out(fetch(deb), _place, root), packages)
        relocate(root, root / "libraries", HOST_ARCH, f"{MOUNT}/libraries")
        for script in (root / "libraries" / name for name in _LINKER_SCRIPTS):
            script.write_bytes(re.sub(rb"(/usr)?/lib[\w/-]*/", b"", script.read_bytes()))

    key = key_of([deb.sha256 for deb in packages], MOUNT)
    return {MOUNT: cache.tree(f"rust-{key}", make)}


def _place(member: tarfile.TarInfo) -> str | None:
    """Say where a file of one of the packages belongs, if it is needed at all."""
    folder, name = posixpath.split(member.name.removeprefix("./").removeprefix("usr/"))
    if folder == "bin" and (match := _PROGRAM.fullmatch(name)):
        return f"bin/{next(filter(None, match.groups()))}"
    if folder in _STANDARD_FOLDERS:
        return f"{folder}/{name}"
    if _LIBRARY_FOLDER.fullmatch(folder) and re.search(r"\.(a|o|so[.\d]*)$", name):
        return f"libraries/{name}"
    return None
