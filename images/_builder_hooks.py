"""Loaded by every Python of a build environment, through a .pth file.

It removes the causes of difference that all backends share, directory order and temporary
names, and lets setuptools compile several files at once. It imports next to nothing, because
each emulated start pays for it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Sorted:
    """Wraps a function that lists a folder, to put its result in order.

    It is an instance, not a function, because old pathlib stores these as class attributes.
    """

    def __init__(self, function: Any, arrange: Any) -> None:
        self.function, self.arrange = function, arrange
        self.__name__ = self.__qualname__ = function.__name__
        os.supports_fd.add(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.arrange(self.function(*args, **kwargs))


class Entries:
    """A sorted stand-in for the iterator of os.scandir."""

    def __init__(self, scan: Any) -> None:
        self.scan = scan  # stays open: entries of a descriptor scan refer to it
        self.entries = iter(sorted(scan, key=lambda entry: entry.name))

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self.entries)

    def __enter__(self) -> Any:
        return self

    def close(self, *_: object) -> None:
        self.scan.close()

    __exit__ = close


def fix_temporary_names(tempfile: Any) -> None:
    """Make tempfile count instead of drawing names at random."""
    import itertools
    import zlib

    # Seeded by the command, so that parallel tools do not race for one name.
    with open("/proc/self/cmdline", "rb") as file:
        seed = zlib.crc32(file.read())
    tempfile._name_sequence = map(lambda n: f"{n % 2**32:08x}", itertools.count(seed))  # noqa: C417


def run_together(commands: Any, jobs: int, error: Any) -> None:
    """Run commands `jobs` at a time, from one thread: forking from threads can hang QEMU."""
    import subprocess
    import time

    running: list[Any] = []
    failure = None
    while running or (commands and not failure):
        if commands and not failure and len(running) < jobs:
            command, options = commands.pop(0)
            print(" ".join(map(str, command)), flush=True)
            try:
                running.append(subprocess.Popen(command, env=options.get("env")))
            except OSError as problem:
                failure = f"command {command[0]!r} failed: {problem.strerror}"
            continue
        time.sleep(0.01)
        for process in [process for process in running if process.poll() is not None]:
            running.remove(process)
            if process.returncode:
                failure = f"command {process.args[0]!r} failed with exit code {process.returncode}"
    if failure:
        raise error(failure)


def compile_in_parallel(ccompiler: Any) -> None:
    """Let distutils work out the commands one by one, as ever, and only run them together."""
    serial = ccompiler.CCompiler.compile
    jobs = int(os.environ.get("BUILD_JOBS", "1"))
    if jobs < 2 or serial.__module__ == __name__:
        return

    def compile(self: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        runners = [name for name in ("spawn", "call") if hasattr(self, name)]
        # A package's own _compile may use an object file as soon as it is made.
        homes = [getattr(getattr(self, name), "__module__", "") for name in ("_compile", *runners)]
        stock = all(home.startswith(("distutils.", "setuptools._distutils.")) for home in homes)
        if not stock or not hasattr(sources, "__len__") or len(sources) < 2:
            return serial(self, sources, *args, **kwargs)
        commands: list[Any] = []
        recorder = object.__new__(type(self))  # a copy, as other threads may share `self`
        vars(recorder).update(vars(self))
        for name in runners:
            setattr(recorder, name, lambda command, **options: commands.append((command, options)))
        objects = serial(recorder, sources, *args, **kwargs)
        # Long files first, so that no core is left with one at the end.
        sizes = {os.fspath(path): os.path.getsize(path) for path in filter(os.path.isfile, sources)}
        commands.sort(key=lambda item: -max(sizes.get(word, 0) for word in item[0]))
        run_together(commands, jobs, serial.__globals__["CompileError"])
        return objects

    ccompiler.CCompiler.compile = compile


AFTER_IMPORT = {
    "tempfile": fix_temporary_names,
    "distutils.ccompiler": compile_in_parallel,
    "setuptools._distutils.ccompiler": compile_in_parallel,
}


class AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in AFTER_IMPORT:
            return None
        spec: Any = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                AFTER_IMPORT[name](module)

            spec.loader.exec_module = exec_module
        return spec


def pose_as(machine: str) -> None:
    """Report the target's machine even where a 64-bit kernel runs its code natively."""
    real = os.uname()
    if real.machine != machine:
        os.uname = lambda: type(real)((*real[:4], machine))


os.listdir = Sorted(os.listdir, sorted)
os.scandir = Sorted(os.scandir, Entries)
sys.meta_path.insert(0, AfterImport())
if "tempfile" in sys.modules:
    fix_temporary_names(sys.modules["tempfile"])
