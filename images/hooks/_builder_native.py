"""Makes the native Python behave as the target's, and gives way to that one where it cannot.

The two have the same version and word size. The native one cannot load the target's machine
code, and its mathematical functions round differently.
"""

from __future__ import annotations

import _imp
import _signal  # type: ignore[import-not-found]
import cmath
import math
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# build.py leaves its process id here, and at a signal passes the reason on to the host.
LISTENER, REASON = "/tmp/emulation-listener", "/tmp/emulation-reason"
INEXACT = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "dist"),
    *("erf", "erfc", "exp", "exp2", "expm1", "gamma", "hypot", "lgamma", "log", "log10", "log1p"),
    *("log2", "phase", "polar", "pow", "rect", "sin", "sinh", "sqrt", "tan", "tanh"),
)
PROCESSOR_FILES = ("/proc/cpuinfo", "/proc/self/auxv", "/proc/self/exe", "/proc/self/maps")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
importing: Any = sys.modules["_frozen_importlib_external"]


def footprint() -> object:
    """This process's id, and how much it and its finished children have written."""
    try:
        with open("/proc/self/io") as file:
            return os.getpid(), [line for line in file if line.startswith("wchar")]
    except OSError:
        return object()  # equal to no other


class Emulation:
    """The way back to the target's own Python."""

    def __init__(self, command: list[bytes], marker: dict[str, str]) -> None:
        self.command, self.environment = command, {**os.environ, **marker}
        self.program, self.folder, self.footprint = sys.executable, os.getcwd(), footprint()

    def needed(self, reason: str) -> NoReturn:
        """Start this process again if it has done nothing yet, and otherwise the whole build.

        Raising would not do, since `except ImportError` would hide it and change the wheel.
        """
        try:
            if footprint() == self.footprint:
                os.chdir(self.folder)
                os.execve(self.program, self.command, self.environment)
            with open(REASON, "w") as file:
                file.write(reason)
            os.kill(int(os.readlink(LISTENER)), _signal.SIGUSR1)
        finally:
            os._exit(1)


def claim_the_platform(facts: Any) -> None:
    sys.version = facts["version"]
    sys.implementation._multiarch = facts["multiarch"]  # type: ignore[attr-defined]
    uname = os.uname_result(facts["uname"])
    os.uname = sys.modules["posix"].uname = lambda: uname  # type: ignore[attr-defined]


def redirect_extensions(suffixes: list[str], folder: str, emulation: Emulation) -> None:
    """Find the target's extension modules, and load the native build of each standard one."""
    own_suffix, create = _imp.extension_suffixes()[0], _imp.create_dynamic

    def create_dynamic(spec: Any, *more: Any) -> Any:
        native = f"{folder}/{spec.name}{own_suffix}"
        if not (spec.origin.startswith(STANDARD_LIBRARY) and os.path.exists(native)):
            emulation.needed(f"it imports {spec.name}")
        return create(type(spec)(spec.name, spec.loader, origin=native), *more)

    _imp.create_dynamic = create_dynamic
    _imp.extension_suffixes = lambda: list(suffixes)
    importing.EXTENSION_SUFFIXES[:] = suffixes
    sys.path_hooks[-1] = importing.FileFinder.path_hook(*importing._get_supported_file_loaders())
    sys.path_importer_cache.clear()


class CythonFromSource:
    """Cython's wheels hold each compiled module as Python too, and that can run natively."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.startswith("Cython.") and path:
            source = f"{path[0]}/{name.rpartition('.')[2]}.py"
            if os.path.exists(source):
                return importing.spec_from_file_location(name, source)
        return None


class Inexact:
    """Wraps a function of `math`. It is an instance so that no class turns it into a method."""

    def __init__(self, function: Any, emulation: Emulation) -> None:
        self.function, self.emulation = function, emulation
        self.__name__ = self.__qualname__ = function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        # `random` works out some constants as it is imported, and everything imports it.
        if (caller.f_globals.get("__name__"), caller.f_code.co_name) != ("random", "<module>"):
            self.emulation.needed(f"it calls math.{self.__name__}")
        return self.function(*args, **kwargs)


def watch_the_processor(emulation: Emulation) -> None:
    def audit(event: str, arguments: Any) -> None:
        if event == "open":
            if arguments[0] in PROCESSOR_FILES:
                emulation.needed(f"it reads {arguments[0]}")
        elif event == "ctypes.dlsym" or (event == "ctypes.dlopen" and arguments[0]):
            emulation.needed("it uses a library through ctypes")

    sys.addaudithook(audit)
    for module in (math, cmath):
        for name in vars(module).keys() & INEXACT:
            setattr(module, name, Inexact(getattr(module, name), emulation))


def pose_as_target(facts: Any, marker: dict[str, str], folder: str) -> None:
    """`facts` describe the emulated Python, and the `marker` variables keep one emulated."""
    del os.environ["LD_LIBRARY_PATH"]
    if facts["library_path"] is not None:
        os.environ["LD_LIBRARY_PATH"] = facts["library_path"]
    emulation = Emulation(facts["command"], marker)
    try:
        claim_the_platform(facts)
        redirect_extensions(facts["suffixes"], folder, emulation)
        sys.meta_path.insert(0, CythonFromSource())
        watch_the_processor(emulation)
    except Exception as error:  # `site` would only print it, and go on as i386
        emulation.needed(repr(error))
