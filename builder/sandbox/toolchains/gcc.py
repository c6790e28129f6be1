"""Debian's cross compilers, assembler and linker, which images/shims/gcc.sh runs for GCC."""

from dataclasses import dataclass

from builder.model import Acceleration, Lock
from builder.model.procedure import PROCEDURES
from builder.sandbox import host
from builder.sandbox.toolchains.native_tool import ImageOf, NativeTool, Probes, Unavailable
from builder.sandbox.toolchains.packages import HostPackages, upstream_version


def shim_settings(lock: Lock) -> dict[str, str]:
    """The variables for gcc.sh: the flags that it adds, whether or not it runs natively."""
    procedure, recipe = PROCEDURES[lock.procedure], lock.recipe
    compiler, linker = list(procedure.compiler_flags), list[str]()
    if lock.strip:
        compiler += procedure.stripped_compiler_flags
        linker += procedure.stripped_linker_flags
    return dict.fromkeys(("NATIVE", "NATIVE_FORTRAN", "NATIVE_LD"), "") | {
        "FORTRAN_FLAGS": " ".join(compiler) if procedure.shims_fortran else "",
        "C_FLAGS": " ".join([*compiler, *recipe.cflags]),
        "CXX_FLAGS": " ".join([*compiler, *recipe.cxxflags]),
        "LTO_FLAGS": " ".join(compiler),
        "LD_FLAGS": " ".join([*linker, *recipe.ldflags]),
    }


@dataclass
class _BehindShim:
    packages: HostPackages
    probes: Probes


class Compilers(_BehindShim):
    name, rung = "compilers", Acceleration.COMPILERS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        if not lock.strip:
            raise Unavailable("debug information is kept, and it describes the compiler")
        target, triplet = lock.target, lock.target.architecture.triplet
        wanted = {"cc1": "cc1", "cc1plus": "cc1plus", "lto1": "lto1", f"{triplet}-as": "as"}
        arch = host.debian_arch(target.architecture)
        programs = self.packages.fetch(target, arch, [f"g++-{target.gcc}-{triplet}"], wanted)
        for name in (f"cpp-{target.gcc}", "binutils"):
            programs.require_same(lock, name, f"{name}-{triplet}", upstream_version)
        shim = {"NATIVE": " ".join(programs.launcher("/native"))}
        tool = NativeTool(programs.debs, {"/native": programs.path}, shim)
        return self.probes.through_shims(lock, image_of(lock.layers.without_extras), tool)


class Fortran(_BehindShim):
    name, rung = "Fortran", Acceleration.TOOLS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool | None:
        target, emulated, mount = lock.target, f"gfortran-{lock.target.gcc}", "/native-fortran"
        if not any(deb.name == emulated for deb in lock.debs):
            return None
        if not (lock.strip and PROCEDURES[lock.procedure].shims_fortran):
            raise Unavailable("this build's output describes the compiler")
        cross = f"{emulated}-{target.architecture.triplet}"
        arch = host.debian_arch(target.architecture)
        programs = self.packages.fetch(target, arch, [cross], {"f951": "f951"})
        programs.require_same(lock, emulated, cross, upstream_version)
        shim = {"NATIVE_FORTRAN": " ".join([*programs.launcher(mount), f"{mount}/f951"])}
        shim["FORTRAN_FLAGS"] = shim_settings(lock)["FORTRAN_FLAGS"]
        tool = NativeTool(programs.debs, {mount: programs.path}, shim)
        return self.probes.through_shims(lock, image_of(lock.layers.all), tool)


class Linker(_BehindShim):
    """The 32-bit cross linker. The 64-bit one lays its output out differently."""

    name, rung = "linker", Acceleration.TOOLS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        target, triplet = lock.target, lock.target.architecture.triplet
        mount, plugin = "/native-linker", "liblto_plugin.so"
        # Debian moved the plug-in with GCC 14.
        gcc = f"gcc-{target.gcc}" + ("-i686-linux-gnu" if target.gcc >= 14 else "")
        wanted = {f"{triplet}-ld.bfd": "ld", plugin: plugin, f"{plugin}.0.0.0": plugin}
        arch, binutils = host.narrow_debian_arch(target.architecture), f"binutils-{triplet}"
        programs = self.packages.fetch(target, arch, [binutils], wanted, alone=[gcc])
        programs.require_same(lock, "binutils", binutils)
        command = [*programs.launcher(mount), f"{mount}/ld", "-plugin", f"{mount}/{plugin}"]
        tool = NativeTool(programs.debs, {mount: programs.path}, {"NATIVE_LD": " ".join(command)})
        return self.probes.through_shims(lock, image_of(lock.layers.without_extras), tool)
