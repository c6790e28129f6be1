"""The programs that drive a compile: the shell, make, ninja and CMake.

Each is covered by its 32-bit twin of the same version, at its own path, so it finds its own data.
"""

import posixpath
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder import files
from builder.keys import key_of
from builder.model.inputs import Artifact
from builder.model.lock import Lock
from builder.sandbox import host
from builder.sandbox.engine import Engine, Run
from builder.sandbox.environments import Environments, Interpreter, site_packages
from builder.sandbox.plans import Giveaway
from builder.sandbox.toolchains import base
from builder.sandbox.toolchains.packages import LIBRARY_FOLDERS, LOADERS, HostPackages, HostPrograms
from builder.upstream.cache import Cache
from builder.upstream.index import PackageIndex


@dataclass(frozen=True)
class Program:
    name: str
    deb: str
    path: str  # where that package puts it
    sample: str  # a shell script that must print the same with either twin as "$0"
    project: str | None = None  # whose wheel may bring the program too
    giveaway: Giveaway | None = None

    @property
    def filename(self) -> str:
        return posixpath.basename(self.path)


PROGRAMS = (
    Program("shell", "dash", "/bin/dash", """ "$0" -c 'uname -m; echo $((1 << 40)) /usr/*' """),
    Program(
        "make",
        "make",
        "/usr/bin/make",
        """echo 'a: ; @echo $(MAKE_VERSION) $(.FEATURES) $(CC) $(shell uname -m)' | "$0" -f -""",
        # Automake only asks whether the variable is set.
        giveaway=Giveaway(files=r"(GNU)?[Mm]akefile|.*\.mk", text=r"(?<!test -n '\$\()MAKE_HOST"),
    ),
    Program(
        "ninja",
        "ninja-build",
        "/usr/bin/ninja",
        """printf 'rule r\\n command = uname -m\\nbuild a: r\\n' >build.ninja
        "$0" --version; "$0" """,
        project="ninja",
    ),
    Program(
        "CMake",
        "cmake",
        "/usr/bin/cmake",
        """echo 'project(p NONE)' >CMakeLists.txt; "$0" -Wno-dev . >log
        cat CMakeCache.txt CMakeFiles/*/CMakeSystem.cmake""",
        project="cmake",
        giveaway=Giveaway(
            files=r"CMakeLists\.txt|.*\.cmake(\.in)?",
            text=r"(?i)cmake_host_system_information\s*\([^)]{0,300}"
            r"\b(HAS_|PROCESSOR_|IS_64BIT|OS_PLATFORM|OS_RELEASE|OS_VERSION)",
        ),
    ),
)
_WHEEL_MACHINES = {"i386": "i686"}


class BuildTool:
    """The toolchain of one of the PROGRAMS."""

    def __init__(
        self,
        program: Program,
        packages: HostPackages,
        index: PackageIndex,
        environments: Environments,
        engine: Engine,
        cache: Cache,
    ) -> None:
        self.name, self._program, self._packages = program.name, program, packages
        self._index, self._environments = index, environments
        self._engine, self._cache = engine, cache

    def prepare(self, lock: Lock, image_of: base.ImageOf) -> base.StandIn | None:
        program = self._program
        deb = next((deb for deb in lock.debs if deb.name == program.deb), None)
        wheel = next((one for one in lock.wheels if one.name == program.project), None)
        if not (deb or wheel):
            return None
        programs = self._from_debian(lock)
        twins: dict[str, Path] = {}
        if deb:
            base.require_same(lock, deb.name, programs.version_of(deb.name), base.source_version)
            twins[program.path] = programs.path / program.filename
        if wheel:
            twins |= self._from_wheel(wheel, programs.arch, site_packages(lock.target))
        mounts = {
            LIBRARY_FOLDERS[programs.arch]: programs.path,
            LOADERS[programs.arch]: programs.loader,
            **twins,
        }

        def compare() -> dict[str, Any]:
            python = Interpreter(lock.target, image_of([lock.layers.runtime]))
            own = [wheel] if wheel else []
            emulated = {"/env": self._environments.for_build(python, own, self._index.locate)}
            image = image_of(lock.layers.all)
            return {
                "emulated": [self._sample(image, path, emulated) for path in twins],
                "native": [self._sample(image, path, emulated | mounts) for path in twins],
            }

        pairs = [*(one.sha256 for one in (deb, wheel) if one), *map(str, twins.values())]
        seen = base.probe(self._cache, compare, program.sample, pairs, programs.path.name)
        if None in seen["native"]:
            raise base.Unavailable(f"its twin for {programs.arch} does not run here")
        if seen["native"] != seen["emulated"]:
            raise base.Unavailable("a build could tell it from the target's")
        return base.StandIn(programs.debs, mounts, giveaway=program.giveaway)

    def _from_debian(self, lock: Lock) -> HostPrograms:
        """Fetch the twins of all the lock's PROGRAMS, since they share one folder of libraries."""
        installed = {deb.name for deb in lock.debs}
        present = [program for program in PROGRAMS if program.deb in installed]
        # A program from a wheel may need GCC's libraries.
        wanted = ["libatomic1", "libstdc++6", *(program.deb for program in present)]
        names = {program.filename: program.filename for program in present}
        return self._packages.fetch(lock.target.suite, host.narrow_debian_arch(), wanted, names)

    def _from_wheel(self, wheel: Artifact, arch: str, site: str) -> dict[str, Path]:
        """Take the program from the same release's wheel for `arch`, and say where it belongs."""
        machine = _WHEEL_MACHINES[arch]
        release = self._index.project(wheel.name, optional=True).release(wheel.version)
        fitting = (one for one in release if "manylinux" in one.filename)
        file = next((one for one in fitting if one.filename.endswith(f"_{machine}.whl")), None)
        if file is None:
            raise base.Unavailable(f"{wheel.name} {wheel.version} has no wheel for {machine}")
        path = self._index.download(file)
        try:
            with zipfile.ZipFile(path) as archive:
                endings = tuple(f"/{at}/{self._program.filename}" for at in ("bin", "scripts"))
                member = next(name for name in archive.namelist() if name.endswith(endings))

                def make(root: Path) -> None:
                    files.write(root / "program", archive.read(member))
                    (root / "program").chmod(0o755)

                twin = self._cache.tree(f"twin-{key_of(path.name, member)}", make) / "program"
        except (zipfile.BadZipFile, StopIteration):
            raise base.Unavailable(f"{file.filename} does not hold the program") from None
        _, is_script, script = member.partition(".data/scripts/")
        return {f"/env/bin/{script}" if is_script else f"/env/{site}/{member}": twin}

    def _sample(self, image: str, path: str, mounts: dict[str, Path]) -> str | None:
        """Run the sample with the program at `path`. Returns its output, or None if it fails."""
        output = bytearray()
        run = Run(image, ["sh", "-ec", self._program.sample, path], mounts, {"HOME": "/tmp"})
        ended = self._engine.run(run, output.extend)
        return None if ended.status else output.decode(errors="replace")
