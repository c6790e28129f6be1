"""The programs that drive a compile: the shell, make, ninja and CMake.

A 32-bit build of the same version is mounted over each, so that it finds its own data.
"""

import posixpath
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.keys import key_of
from builder.model import Acceleration, Artifact, Lock
from builder.sandbox import host
from builder.sandbox.engine import Engine, Run
from builder.sandbox.environments import Environments, Interpreter, site_packages
from builder.sandbox.replies import Comparison
from builder.sandbox.script_args import ProcessorQuery
from builder.sandbox.toolchains import packages
from builder.sandbox.toolchains.native_tool import ImageOf, NativeTool, Probes, Unavailable
from builder.sandbox.toolchains.packages import HostPackages, HostPrograms
from builder.upstream import Cache, PackageIndex


@dataclass(frozen=True)
class Program:
    name: str
    deb: str
    path: str  # where that package puts it
    sample: str  # a shell script that must print the same with either build as "$0"
    project: str | None = None  # whose wheel may bring the program too
    processor_query: ProcessorQuery | None = None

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
        processor_query=ProcessorQuery(
            files=r"(GNU)?[Mm]akefile|.*\.mk", text=r"(?<!test -n '\$\()MAKE_HOST"
        ),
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
        processor_query=ProcessorQuery(
            files=r"CMakeLists\.txt|.*\.cmake(\.in)?",
            text=r"(?i)cmake_host_system_information\s*\([^)]{0,300}"
            r"\b(HAS_|PROCESSOR_|IS_64BIT|OS_PLATFORM|OS_RELEASE|OS_VERSION)",
        ),
    ),
)
_WHEEL_MACHINES = {"i386": "i686"}


@dataclass
class BuildTool:
    """The toolchain of one of the PROGRAMS."""

    program: Program
    packages: HostPackages
    probes: Probes
    index: PackageIndex
    environments: Environments
    engine: Engine
    cache: Cache
    rung = Acceleration.TOOLS

    def __post_init__(self) -> None:
        self.name = self.program.name

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool | None:
        program = self.program
        deb = next((deb for deb in lock.debs if deb.name == program.deb), None)
        wheel = next((one for one in lock.wheels if one.name == program.project), None)
        if not (deb or wheel):
            return None
        programs = self._from_debian(lock)
        covered: dict[str, Path] = {}
        if deb:
            programs.require_same(lock, deb.name, deb.name)
            covered[program.path] = programs.path / program.filename
        if wheel:
            covered |= self._from_wheel(wheel, programs.arch, site_packages(lock.target))
        mounts = {
            packages.LIBRARY_FOLDERS[programs.arch]: programs.path,
            packages.LOADERS[programs.arch]: programs.loader,
            **covered,
        }

        def compare() -> Comparison:
            python = Interpreter(lock.target, image_of([lock.layers.runtime]))
            own = [wheel] if wheel else []
            plain = {"/env": self.environments.for_build(python, own, self.index.locate)}
            image = image_of(lock.layers.all)
            return Comparison(
                emulated=self._sample(lock, image, covered, plain),
                native=self._sample(lock, image, covered, plain | mounts),
            )

        basis = [*(one.sha256 for one in (deb, wheel) if one), *map(str, covered.values())]
        self.probes.require_agreement(compare, program.sample, basis, programs.path.name)
        return NativeTool(programs.debs, mounts, processor_query=program.processor_query)

    def _from_debian(self, lock: Lock) -> HostPrograms:
        """Fetch all the lock's PROGRAMS, since they share one folder of libraries."""
        installed = {deb.name for deb in lock.debs}
        present = [program for program in PROGRAMS if program.deb in installed]
        # A program from a wheel may need GCC's libraries.
        wanted = ["libatomic1", "libstdc++6", *(program.deb for program in present)]
        names = {program.filename: program.filename for program in present}
        arch = host.narrow_debian_arch(lock.target.architecture)
        return self.packages.fetch(lock.target, arch, wanted, names)

    def _from_wheel(self, wheel: Artifact, arch: str, site: str) -> dict[str, Path]:
        """Take the program from the same release's wheel for `arch`, and say where it belongs."""
        machine = _WHEEL_MACHINES[arch]
        release = self.index.project(wheel.name, optional=True).release(wheel.version)
        fitting = (one for one in release if "manylinux" in one.filename)
        file = next((one for one in fitting if one.filename.endswith(f"_{machine}.whl")), None)
        if file is None:
            raise Unavailable(f"{wheel.name} {wheel.version} has no wheel for {machine}")
        path = self.index.download(file)
        try:
            with zipfile.ZipFile(path) as archive:
                endings = tuple(f"/{at}/{self.program.filename}" for at in ("bin", "scripts"))
                member = next(name for name in archive.namelist() if name.endswith(endings))

                def make(root: Path) -> None:
                    files.write(root / "program", archive.read(member))
                    (root / "program").chmod(0o755)

                program = self.cache.tree(f"program-{key_of(path.name, member)}", make) / "program"
        except (zipfile.BadZipFile, StopIteration):
            raise Unavailable(f"{file.filename} does not hold the program") from None
        _, is_script, script = member.partition(".data/scripts/")
        return {f"/env/bin/{script}" if is_script else f"/env/{site}/{member}": program}

    def _sample(
        self, lock: Lock, image: str, paths: Iterable[str], mounts: dict[str, Path]
    ) -> str | None:
        """Run the sample with the program at each path. Returns the output, or None if it fails."""
        output = bytearray()
        for path in paths:
            command = ["sh", "-ec", self.program.sample, path]
            run = Run(image, lock.target.architecture, command, mounts, {"HOME": "/tmp"})
            if self.engine.run(run, output.extend).status:
                return None
        return output.decode(errors="replace")
