"""The host's build of Debian's Python, for Cython, meson, pip, auditwheel and builder's scripts.

It never runs an sdist's own code, so it need not be the target's version.
images/hooks/_builder_native.py holds it to that.
"""

import dataclasses
import platform
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.tags import Tag

from builder import files
from builder.keys import key_of
from builder.model import Acceleration, Artifact, Lock, Target
from builder.sandbox import host
from builder.sandbox.environments import Environments, Interpreter, load_hooks, site_packages
from builder.sandbox.scripts import Script, Scripts
from builder.sandbox.toolchains.native_tool import ImageOf, NativeTool, Probes, Unavailable
from builder.sandbox.toolchains.packages import HostPackages, HostPrograms, Selection
from builder.upstream import Cache, PackageIndex

MOUNT = "/.native/python"
PROGRAM = f"{MOUNT}/bin/python"
COMMAND = (PROGRAM, "-s", "-Xbuilder")  # for builder's own scripts
# What is mounted over a tool's script in /env/bin. Any other Python can run it too.
_SCRIPT = f"#!{PROGRAM} -s\nimport sys\nfrom {{}} import main\nsys.exit(main())\n"
_ENTRY_POINTS = {"cython": "_builder_cython", "meson": "mesonbuild.mesonmain"}


@dataclass
class Python:
    packages: HostPackages
    probes: Probes
    scripts: Scripts
    environments: Environments
    index: PackageIndex
    cache: Cache
    name, rung = "Python", Acceleration.FULL

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        target, release = lock.target, lock.target.release
        if release is None:
            raise Unavailable(f"builder does not know the Python of {target.suite}")
        python = f"python{release.python_short}"
        wanted = {f"usr/bin/{python}": "bin/python", f"usr/(lib/{python}/.*)": r"\1"}
        selection = Selection(MOUNT, [f"{python}-minimal", f"lib{python}-stdlib"], wanted)
        programs = self.packages.fetch(target, host.debian_arch(target.architecture), selection)
        programs.require_same(lock, "zlib1g", "zlib1g")

        interpreter = Interpreter(target, image_of([lock.layers.runtime]))
        root = self._installation(programs, release, interpreter)
        bare = {"/env": self.environments.empty(interpreter)}
        plain = Script("probes.python", target, interpreter.image, mounts=bare)
        native = dataclasses.replace(plain, mounts=bare | {MOUNT: root}, interpreter=COMMAND)
        self.probes.run_both(plain, native)

        mounts, wheels = {MOUNT: root}, {wheel.name: wheel for wheel in lock.wheels}
        if "meson" in wheels:
            mounts["/env/bin/meson"] = root / "bin/meson"
        if "cython" in wheels and (modules := self._cython_modules(wheels["cython"], release)):
            mounts |= {"/env/bin/cython": root / "bin/cython", "/.native/cython": modules}
        return NativeTool(programs.debs, mounts)

    def _installation(self, programs: HostPrograms, release: Target, python: Interpreter) -> Path:
        """Add bytecode to Debian's files, and what ties them to the target's /env."""
        target = python.target
        library = PurePosixPath(target.python).parents[1] / "lib" / target.python_name
        start = f"import _builder_native; _builder_native.start({str(library)!r})\n"
        additions = {f"bin/{tool}": _SCRIPT.format(name) for tool, name in _ENTRY_POINTS.items()}
        additions["lib/python3/dist-packages/env.pth"] = (
            f"/env/{site_packages(target)}\n{start}{load_hooks(target)}"
        )

        def make(root: Path) -> None:
            output = root / f"lib/python{release.python_digits}.zip"
            script = Script("steps.zip_library", target, python.image, None, programs.mounts)
            self.scripts.run_trusted(
                dataclasses.replace(script, output=output, interpreter=COMMAND)
            )
            files.link_tree(programs.path, root)
            for name, text in additions.items():
                files.write(root / name, text)
                (root / name).chmod(0o755)

        return self.cache.tree(f"python-{key_of(programs.path.name, python.key, additions)}", make)

    def _cython_modules(self, wheel: Artifact, release: Target) -> Path | None:
        """Fetch the host's build of the modules that a wheel of Cython has compiled.

        None if there is no such build. The source is no stand-in: it can write other C.
        """
        if wheel.filename.endswith("-any.whl"):
            return self.cache.tree("empty", lambda root: None)
        upstream = self.index.project(wheel.name, optional=True).release(wheel.version)
        if not any(file.hashes.get("sha256") == wheel.sha256 for file in upstream):
            return None  # it may have been patched
        python = f"cp{release.python_digits}"
        tag = Tag(python, python, f"manylinux2014_{platform.machine()}")
        for file in upstream:
            if tag in (file.tags or ()):
                with zipfile.ZipFile(path := self.index.download(file)) as archive:
                    return self.cache.tree(f"cython-{path.name[:20]}", archive.extractall)
        return None
