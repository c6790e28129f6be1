"""Debian's cross compilers, assembler and linker, which images/shims/gcc.sh runs for GCC."""

from dataclasses import dataclass

from builder.model import Acceleration, Lock
from builder.model.procedure import PROCEDURES
from builder.model.recipe import STATIC_CXX
from builder.sandbox import host
from builder.sandbox.toolchains.native_tool import ImageOf, NativeTool, Probes, Unavailable
from builder.sandbox.toolchains.packages import (
    HostPackages,
    HostPrograms,
    Selection,
    upstream_version,
)


def shim_settings(lock: Lock) -> dict[str, str]:
    """The variables for gcc.sh: the flags that it adds, whether or not it runs natively."""
    procedure, recipe = PROCEDURES[lock.procedure], lock.recipe
    compiler, linker = list(procedure.compiler_flags), list(lock.target.architecture.linker_flags)
    if lock.strip:
        compiler += procedure.stripped_compiler_flags
        linker += procedure.stripped_linker_flags
    return dict.fromkeys(("NATIVE", "NATIVE_FORTRAN", "NATIVE_LD"), "") | {
        "FORTRAN_FLAGS": " ".join(compiler) if procedure.shims_fortran else "",
        "C_FLAGS": " ".join([*compiler, *recipe.cflags]),
        "CXX_FLAGS": " ".join([*compiler, *recipe.cxxflags]),
        "LTO_FLAGS": " ".join(compiler),
        "LD_FLAGS": " ".join([*linker, *(one for one in recipe.ldflags if one != STATIC_CXX)]),
        "STATIC_CXX": "1" if STATIC_CXX in recipe.ldflags else "",
        "KEEP_WARNINGS": "1" if recipe.waives_errors else "",
        "ON_BASELINE": "1" if procedure.builds_on_baseline else "",
    }


def cross_compilers(packages: HostPackages, lock: Lock) -> HostPrograms:
    """Fetch GCC for C and C++, with its driver, binutils and ccache. Raises Unavailable."""
    if not lock.strip:
        raise Unavailable("debug information is kept, and it describes the compiler")
    target, triplet = lock.target, lock.target.architecture.triplet
    files = {
        r".*/gcc-cross/.*/(cc1|cc1plus|collect2|lto1)": r"libexec/\1",
        r".*/gcc-cross/.*/(liblto_plugin\.so.*)": r"lib/bfd-plugins/\1",
        rf"usr/bin/{triplet}-(gcc|g\+\+|cpp)-\d+": r"bin/\1",
        rf"usr/bin/{triplet}-(as|ar|nm|ranlib|strip)": r"bin/\1",
        r"usr/bin/ccache": r"bin/ccache",
    }
    selection = Selection("/.native/gcc", [f"g++-{target.gcc}-{triplet}", "ccache"], files)
    programs = packages.fetch(target, host.debian_arch(target.architecture), selection)
    for name in (f"cpp-{target.gcc}", "binutils"):
        programs.require_same(lock, name, f"{name}-{triplet}", upstream_version)
    return programs


@dataclass
class _BehindShim:
    packages: HostPackages
    probes: Probes


class Compilers(_BehindShim):
    name, rung = "compilers", Acceleration.COMPILERS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        programs = cross_compilers(self.packages, lock)
        tool = NativeTool(programs.debs, programs.mounts, {"NATIVE": programs.mount})
        return self.probes.through_shims(lock, image_of(lock.layers.without_extras), tool)


class Fortran(_BehindShim):
    name, rung = "Fortran", Acceleration.FULL

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool | None:
        target, emulated = lock.target, f"gfortran-{lock.target.gcc}"
        if not any(deb.name == emulated for deb in lock.debs):
            return None
        if not (lock.strip and PROCEDURES[lock.procedure].shims_fortran):
            raise Unavailable("this build's output describes the compiler")
        cross = f"{emulated}-{target.architecture.triplet}"
        selection = Selection("/.native/f951", [cross], {".*/f951": "f951"})
        programs = self.packages.fetch(target, host.debian_arch(target.architecture), selection)
        programs.require_same(lock, emulated, cross, upstream_version)
        shim = {"NATIVE_FORTRAN": f"{programs.mount}/f951"}
        shim["FORTRAN_FLAGS"] = shim_settings(lock)["FORTRAN_FLAGS"]
        tool = NativeTool(programs.debs, programs.mounts, shim)
        return self.probes.through_shims(lock, image_of(lock.layers.all), tool)


class Linker(_BehindShim):
    """The cross linker of the target's word size. Another lays its output out differently."""

    name, rung = "linker", Acceleration.FULL

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        target, triplet, mount = lock.target, lock.target.architecture.triplet, "/.native/linker"
        arch, binutils = host.debian_arch_as_wide(target.architecture), f"binutils-{triplet}"
        # Debian moved the plug-in with GCC 14.
        processor = "i686" if arch == "i386" else "x86-64"
        gcc = f"gcc-{target.gcc}" + (f"-{processor}-linux-gnu" if target.gcc >= 14 else "")
        files = {rf"usr/bin/{triplet}-ld\.bfd": "ld.bfd", r".*/(liblto_plugin\.so.*)": r"\1"}
        programs = self.packages.fetch(target, arch, Selection(mount, [binutils], files, [gcc]))
        programs.require_same(lock, "binutils", binutils)
        shim = {"NATIVE_LD": f"{mount}/ld.bfd -plugin {mount}/liblto_plugin.so"}
        tool = NativeTool(programs.debs, programs.mounts, shim)
        return self.probes.through_shims(lock, image_of(lock.layers.without_extras), tool)
