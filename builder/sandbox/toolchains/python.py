"""Debian's 32-bit Python, which also runs pip, build backends, Cython and meson.

The modules in images/hooks/ start it, and make it pass for the target's.
"""

from dataclasses import dataclass
from pathlib import Path

from builder.model import Acceleration, Lock
from builder.sandbox import host
from builder.sandbox.environments import Environments, Interpreter
from builder.sandbox.replies import Comparison, PythonFacts
from builder.sandbox.scripts import Script, Scripts
from builder.sandbox.toolchains.native_tool import ImageOf, NativeTool, Probes, Unavailable
from builder.sandbox.toolchains.packages import LOADERS, HostPackages

MOUNT = "/native-python"
# With this, a container's first process stays emulated, and those that it starts do not.
START_EMULATED = {"_BUILDER_PYTHON": "emulated"}


@dataclass
class Python:
    packages: HostPackages
    probes: Probes
    scripts: Scripts
    environments: Environments
    name, rung = "Python", Acceleration.CHILD_PYTHONS

    def prepare(self, lock: Lock, image_of: ImageOf) -> NativeTool:
        target, python = lock.target, f"python{lock.target.python_short}"
        if target.image:
            raise Unavailable("the image has its own")
        wanted = [f"{python}-minimal", f"lib{python}-stdlib"]
        arch = host.narrow_debian_arch(target.architecture)
        programs = self.packages.fetch(target, arch, wanted, {python: "python"})
        for package in (*wanted, "zlib1g"):
            programs.require_same(lock, package, package)

        mounts = {MOUNT: programs.path, LOADERS[programs.arch]: programs.loader}
        image = image_of(lock.layers.without_extras)

        def ask(more: dict[str, Path]) -> PythonFacts:
            bare = {"/env": self.environments.empty(Interpreter(target, image))}
            probe = Script("probes.native_python", target, image, mounts=bare | more)
            return self.scripts.run_trusted(probe).one(PythonFacts)

        def compare() -> Comparison:
            emulated, native = ask({}).facts, ask(mounts)
            return Comparison(emulated=emulated, native=native.facts if native.is_native else None)

        self.probes.require_agreement(compare, programs.path.name, image)
        return NativeTool(programs.debs, mounts)
