"""Loaded by every Python of a build environment, through a .pth file.

It removes the causes of difference that many builds share, such as directory order and temporary
names, and passes work on to the other modules here. It imports next to nothing, because
each emulated start pays for it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Whether this is the target's Python, and the build has a native Cython.
CAN_HAND_OVER = "_builder_native" not in sys.modules and os.path.exists("/.native/cython")
# The modules that translate a file.
CYTHONS_CODE = ("Cython.Build.Dependencies", "Cython.Compiler.", "Cython.Tempita", "Cython.Utils")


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
    """The iterator of os.scandir, sorted."""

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


def count_temporary_names(first: int) -> None:
    """Make tempfile count instead of drawing names at random.

    It has no public way to do so: https://github.com/pypa/pip/issues/7808
    """
    import itertools

    tempfile: Any = sys.modules["tempfile"]
    tempfile._name_sequence = map(lambda n: f"{n % 2**32:08x}", itertools.count(first))  # noqa: C417


def fix_temporary_names(tempfile: Any) -> None:
    """Count from a hash of the command, so that parallel tools do not race for one name."""
    import zlib

    with open("/proc/self/cmdline", "rb") as file:
        count_temporary_names(zlib.crc32(file.read()))


def settle_trace_offsets(transforms: Any) -> None:
    """Give one offset to the positions that share a line and a column, in code made for profiling.

    From 3.1 on, Cython numbers those in the order of a set, which follows their addresses.
    """
    analysis = transforms.AnalyseExpressionsTransform
    build = getattr(analysis, "_build_positions", None)
    if not (build and os.environ.get("_BUILDER_CYTHON_OFFSETS")):
        return

    def build_and_settle(self: Any, function: Any) -> None:
        build(self, function)
        offsets = getattr(function.local_scope, "node_positions_to_offset", {})
        last = {position[1:]: offset for position, offset in offsets.items()}
        offsets.update({position: last[position[1:]] for position in offsets})

    analysis._build_positions = build_and_settle


def deferred(hooks: str, name: str) -> Any:
    """Name a function of another module, which most processes never need to load."""
    return lambda module: getattr(__import__(hooks), name)(module)


def watch_lookups(name: str) -> None:
    """Have one of os.path's tests report the system's files that it does not find."""
    test = getattr(os.path, name)

    def watched(path: Any) -> bool:
        found: bool = test(path)
        if not found and str(path).startswith(("/usr/bin/", "/usr/include/", "/usr/lib/")):
            __import__("_builder_clues").note_path(str(path))
        return found

    setattr(os.path, name, watched)


AFTER_IMPORT = {
    "subprocess": deferred("_builder_clues", "watch_commands"),
    "tempfile": fix_temporary_names,
    "Cython.Build.Dependencies": deferred("_builder_parallel", "translate_files"),
    "Cython.Compiler.ParseTreeTransforms": settle_trace_offsets,
    "distutils.ccompiler": deferred("_builder_parallel", "compile_files"),
    "setuptools._distutils.ccompiler": deferred("_builder_parallel", "compile_files"),
    "distutils.command.build_ext": deferred("_builder_parallel", "build_extensions"),
    "setuptools._distutils.command.build_ext": deferred("_builder_parallel", "build_extensions"),
}


class AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        hooks = [AFTER_IMPORT[name]] if name in AFTER_IMPORT else []
        if CAN_HAND_OVER and name.startswith(CYTHONS_CODE):
            hooks.append(deferred("_builder_cython", "remember"))
        if not hooks:
            return None
        spec: Any = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                for hook in hooks:
                    hook(module)

            spec.loader.exec_module = exec_module
        return spec


def pose_as(machine: str) -> None:
    """Report the target's machine even in a Python that runs on the host's processor."""
    real = os.uname()
    if real.machine != machine:
        release = os.environ.get("QEMU_UNAME", real.release)
        os.uname = lambda: type(real)((*real[:2], release, real.version, machine))


def hand_over_cython() -> None:
    """Have the native Python run `python -m cython`, unless that is the project's own copy."""
    with open("/proc/self/cmdline", "rb") as file:
        command = file.read().split(b"\0")[:-1]
    if command[1:3] == [b"-m", b"cython"] and not os.path.exists("cython.py"):
        native = __import__("_builder_cython").COMMAND
        os.execv(native[0], [*native, *command[3:]])


if CAN_HAND_OVER and sys.argv[:1] == ["-m"]:
    hand_over_cython()
os.listdir = Sorted(os.listdir, sorted)
os.scandir = Sorted(os.scandir, Entries)
watch_lookups("exists")
watch_lookups("isfile")
sys.meta_path.insert(0, AfterImport())
for name in AFTER_IMPORT.keys() & sys.modules.keys():
    AFTER_IMPORT[name](sys.modules[name])
