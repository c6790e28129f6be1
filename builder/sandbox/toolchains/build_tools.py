"""The programs that drive a compile: the shell and its utilities, make, m4, ninja and CMake.

The host's build of the same version is mounted over each, so that it keeps its path and its data.
"""

import platform
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.keys import key_of
from builder.model import Acceleration, Artifact, Lock
from builder.sandbox import host
from builder.sandbox.engine import Engine, Run
from builder.sandbox.environments import Environments, Interpreter, site_packages
from builder.sandbox.replies import Comparison
from builder.sandbox.toolchains.native_tool import ImageOf, NativeTool, Probes, Unavailable
from builder.sandbox.toolchains.packages import HostPackages, HostPrograms, Selection
from builder.sandbox.toolchains.relocation import relocate_program
from builder.threads import in_parallel
from builder.upstream import Cache, PackageIndex


@dataclass(frozen=True)
class Tool:
    """Programs that run natively together, or not at all."""

    name: str
    programs: Mapping[str, str]  # their names, by Debian package
    sample: str  # a shell script that must print the same with either build of them
    in_every_image: bool = False  # even where the lock does not list them, as in a user's own
    wheel: str | None = None  # a project whose wheel may bring the program of its name
    processor_query: str | None = None


_SAFE_CMAKE_QUERY = r"NUMBER_OF_\w+_CORES|\w+_MEMORY|HOSTNAME|FQDN|OS_NAME|DISTRIB_\w+"
TOOLS = (
    Tool(
        "shell",
        {
            "bash": "bash",
            # Not those that tell the processor or its types: uname, arch, od, printf, seq, date,
            # and awk, whose `printf "%x", -1` differs. Nor ls, which scripts look into for that.
            "coreutils": "basename cat chmod cp cut dirname echo env expr head install ln mkdir "
            "mktemp mv readlink rm rmdir sleep sort tail tee timeout touch tr true uniq wc",
            "dash": "dash",
            "diffutils": "cmp diff",
            "findutils": "find xargs",
            "grep": "grep",
            "gzip": "gzip",
            "make": "make",
            "sed": "sed",
            "tar": "tar",
        },
        r"""
        for program in cat cmp find grep gzip sed tar; do $program --version; done
        bash -c 'uname -m; echo $BASH_VERSION $((1 << 40)) /usr/* /lib* /usr/lib/*-linux-*'
        echo 'a: ; @echo $(MAKE_VERSION) $(.FEATURES) $(CC) $(shell uname -m)' | make -f -
        gzip -9n </etc/passwd | cksum
        """,
        in_every_image=True,
        # shims/install.py sets these variables, but a build may clear its environment.
        # Every makefile of automake's has `test -n '$(MAKE_HOST)'`, only to recognise GNU make.
        processor_query=r"(?<!test -n ')\$[({]?(MAKE_HOST|HOSTTYPE|MACHTYPE)\b"
        r"|\b(file|ldd|objdump|od|readelf)( +-\S+)* +(/usr)?/bin/(ba|da)?sh\b",
    ),
    Tool("m4", {"m4": "m4"}, "m4 --version; echo 'eval(1 << 31) eval(2 ** 40) __unix__' | m4"),
    Tool(
        "ninja",
        {"ninja-build": "ninja"},
        r"""printf 'rule r\n command = uname -m\nbuild a: r\n' >build.ninja
        ninja --version; ninja""",
        wheel="ninja",
    ),
    Tool(
        "CMake",
        {"cmake": "cmake"},
        """echo 'project(p NONE)' >CMakeLists.txt; cmake -Wno-dev . >log
        cat CMakeCache.txt CMakeFiles/*/CMakeSystem.cmake""",
        wheel="cmake",
        processor_query=r"(?i)cmake_host_system_information"
        rf"(?!\s*\(\s*RESULT\s+\S+\s+QUERY(\s+({_SAFE_CMAKE_QUERY}))+\s*\))",
    ),
)


@dataclass
class BuildTool:
    """The toolchain of one of the TOOLS."""

    tool: Tool
    packages: HostPackages
    probes: Probes
    index: PackageIndex
    environments: Environments
    engine: Engine
    cache: Cache
    rung = Acceleration.FULL

    def __post_init__(self) -> None:
        self.name = self.tool.name

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool | None:
        tool, locked = self.tool, {deb.name for deb in lock.debs}
        packages = [name for name in tool.programs if tool.in_every_image or name in locked]
        wheel = next((one for one in lock.wheels if one.name == tool.wheel), None)
        if not (packages or wheel):
            return None
        names = "|".join(" ".join(tool.programs.values()).split())
        # A program from a wheel may need GCC's libraries.
        wanted = [*packages, *(("libatomic1", "libstdc++6") if wheel else ())]
        mount = f"/.native/{tool.name.lower()}"
        selection = Selection(mount, wanted, {f"(usr/)?bin/({names})": r"\g<0>"})
        arch = host.debian_arch(lock.target.architecture)
        programs = self.packages.fetch(lock.target, arch, selection)
        covered = self._from_debian(lock, programs, packages)
        if wheel and arch:
            covered |= self._from_wheel(wheel, arch, mount, site_packages(lock.target))
        mounts = programs.mounts | covered

        def compare() -> Comparison:
            image, plain = image_of(lock.layers.all), dict[str, Path]()
            if wheel:
                python = Interpreter(lock.target, image_of([lock.layers.runtime]))
                plain["/env"] = self.environments.for_build(python, [wheel], self.index.locate)
            folders = sorted({path.rpartition("/")[0] for path in covered if tool.wheel}) or [""]
            emulated, native = in_parallel(
                lambda mounted: self._sample(lock, image, folders, mounted), (plain, plain | mounts)
            )
            return Comparison(emulated=emulated, native=native)

        basis = [lock.target.image_id, wheel and wheel.sha256, *map(str, covered.values())]
        self.probes.require_agreement(compare, tool.sample, basis)
        return NativeTool(programs.debs, mounts, processor_query=tool.processor_query)

    def _from_debian(
        self, lock: Lock, programs: HostPrograms, packages: list[str]
    ) -> dict[str, Path]:
        """Say where the programs belong whose packages have the lock's version."""
        same = [name for name in packages if not programs.mismatch(lock, name, name)]
        if packages and not same:
            programs.require_same(lock, packages[0], packages[0])
        names = {name for package in same for name in self.tool.programs[package].split()}
        found = (path for path in sorted(programs.path.rglob("bin/*")) if path.name in names)
        return {f"/{path.relative_to(programs.path)}": path for path in found}

    def _from_wheel(self, wheel: Artifact, arch: str, mount: str, site: str) -> dict[str, Path]:
        """Take the program from the same release's wheel for the host, and say where it belongs."""
        machine = platform.machine()
        release = self.index.project(wheel.name, optional=True).release(wheel.version)
        fitting = (one for one in release if "manylinux" in one.filename)
        file = next((one for one in fitting if one.filename.endswith(f"_{machine}.whl")), None)
        if file is None:
            raise Unavailable(f"{wheel.name} {wheel.version} has no wheel for {machine}")
        path = self.index.download(file)
        try:
            with zipfile.ZipFile(path) as archive:
                endings = tuple(f"/{at}/{wheel.name}" for at in ("bin", "scripts"))
                member = next(name for name in archive.namelist() if name.endswith(endings))

                def make(root: Path) -> None:
                    files.write(root / "program", archive.read(member))
                    (root / "program").chmod(0o755)
                    relocate_program(root / "program", arch, mount)

                key = key_of(path.name, member, mount)
                program = self.cache.tree(f"program-{key}", make) / "program"
        except (zipfile.BadZipFile, StopIteration):
            raise Unavailable(f"{file.filename} does not hold the program") from None
        _, is_script, script = member.partition(".data/scripts/")
        return {f"/env/bin/{script}" if is_script else f"/env/{site}/{member}": program}

    def _sample(
        self, lock: Lock, image: str, folders: list[str], mounts: dict[str, Path]
    ) -> str | None:
        """Run the sample with each folder first on PATH. Returns the output; None if it fails."""
        output = bytearray()
        for folder in folders:
            environment = {"HOME": "/tmp", "PATH": f"{folder}:/usr/bin:/bin".lstrip(":")}
            command = ["sh", "-ec", self.tool.sample]
            run = Run(image, lock.target.architecture, command, mounts, environment)
            if self.engine.run(run, output.extend).status:
                return None
        return output.decode(errors="replace")
