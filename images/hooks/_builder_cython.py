"""Runs Cython on the native Python: its command, and each file of an emulated `cythonize`.

A setup.py may have changed Cython's settings, and those go along with each request. If it has
changed Cython's code, only its own process can do the work.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import io
import marshal
import os
import pickle
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COMMAND = ("/.native/python/bin/python", "-s", "-m", "_builder_cython")
REQUEST = "--builder-request"
# The packages whose classes and functions a request may hold.
PORTABLE = ("Cython", "builtins", "collections", "copyreg", "pathlib")
# Python adds the first two to a class when it needs them, and Cython counts in the last.
SELF_CHANGING = ("__annotations__", "__slotnames__", "counter")
# Cython imports these only once it has a file, and that takes longer than most files do.
IMPORTED_LATE = ("Pipeline", "ParseTreeTransforms", "FlowControl", "Optimize", "TypeInference")
_as_imported: list[tuple[Any, dict[str, Any]]] = []  # stays empty if no Cython is native


def code_of(owner: Any) -> dict[str, Any]:
    """Collect a module's functions and classes, or all that a class holds."""
    if isinstance(owner, type):
        return {name: value for name, value in vars(owner).items() if name not in SELF_CHANGING}
    return {name: value for name, value in vars(owner).items() if callable(value)}


def remember(module: Any) -> None:
    """Note how one of Cython's modules is as it has just been imported."""
    classes = (value for value in vars(module).values() if isinstance(value, type))
    for owner in (module, *(one for one in classes if one.__module__ == module.__name__)):
        _as_imported.append((owner, code_of(owner)))


def is_as_imported() -> bool:
    """Whether this process's Cython is the environment's, unchanged, and has translated nothing."""
    is_ours = str(sys.modules["Cython"].__file__).startswith(os.path.dirname(__file__))
    is_unused = "Cython.Compiler.Pipeline" not in sys.modules  # its counters would run on
    return is_ours and is_unused and all(code_of(owner) == was for owner, was in _as_imported)


def is_plain(value: object) -> bool:
    try:
        marshal.dumps(value)  # type: ignore[arg-type]
    except ValueError:
        return False
    return True


def settings() -> dict[str, dict[str, object]]:
    """Collect the plain data in the compiler's modules."""
    return {
        module: {
            key: value for key, value in vars(found).items() if key[:2] != "__" and is_plain(value)
        }
        for module, found in list(sys.modules.items())
        if module.startswith("Cython.Compiler.")
    }


class PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        named = value if hasattr(value, "__qualname__") else type(value)
        if str(named.__module__).partition(".")[0] not in PORTABLE:
            raise pickle.PicklingError(f"{named} is the project's own")
        return NotImplemented


def native_command(calls: list[Any]) -> list[str] | None:
    """Turn calls of `cythonize_one` into a command, unless they must stay in this process."""
    if not (calls and _as_imported and is_as_imported()):
        return None
    arguments = [(call.args, call.keywords) for call in calls]
    path = [entry for entry in sys.path if not entry.startswith(f"{sys.base_prefix}/lib")]
    try:
        PortablePickler(request := io.BytesIO(), 4).dump((settings(), path, arguments))
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    # Not a temporary file, which would use up one of the names that wheels may come to hold.
    with open(descriptor := os.memfd_create("request"), "wb", closefd=False) as file:
        file.write(request.getvalue())
    return [*COMMAND, REQUEST, f"/proc/{os.getpid()}/fd/{descriptor}"]


def adopt(modules: dict[str, dict[str, Any]]) -> None:
    """Take on another process's `settings`."""
    for name, values in modules.items():
        ours = vars(importlib.import_module(name))
        for key, value in values.items():
            if ours.get(key) == value:
                continue
            if isinstance(value, dict) and isinstance(ours.get(key), dict):
                ours[key].clear()  # in place, since other modules may hold it too
                ours[key].update(value)
            else:
                ours[key] = value


def translate_in_forks(calls: list[Any]) -> None:
    """Import Cython once for all files. One that fails gets a command of its own, to say why."""
    for name in IMPORTED_LATE:
        importlib.import_module(f"Cython.Compiler.{name}")
    gc.freeze()
    parallel = __import__("_builder_parallel")

    def try_natively(call: Any) -> None:
        if native := sys.modules.get("_builder_native"):
            vars(native)["give_way"] = lambda: os._exit(1)  # or all the files would start again
        call()

    works = [functools.partial(try_natively, call) for call in calls]
    numbers = [works.index(work) for work in parallel.run_in_forks(works)]
    commands = ([*COMMAND, *sys.argv[1:], str(number)] for number in numbers)
    try:
        parallel.run_together([(one, {}) for one in commands], ChildProcessError, say=False)
    except ChildProcessError:
        os._exit(1)  # that command has given way already, if it had reason to


def translate() -> None:
    """Act as Cython's command, or translate a request's files, or the one that a number names."""
    if sys.argv[1:2] != [REQUEST]:
        importlib.import_module("Cython.Compiler.Main").main(command_line=1)
        return
    with open(sys.argv[2], "rb") as file:
        modules, path, arguments = pickle.load(file)
    adopt(modules)
    with contextlib.suppress(ImportError):  # Cython 0.29 imports distutils, so take setuptools'
        importlib.import_module("_distutils_hack").add_shim()
    # Cython looks for .pxd files there.
    sys.path[:] = [entry for entry in sys.path if entry.startswith(f"{sys.base_prefix}/lib")] + path
    one = importlib.import_module("Cython.Build.Dependencies").cythonize_one
    calls = [functools.partial(one, *args, **options) for args, options in arguments]
    if sys.argv[3:]:
        calls[int(sys.argv[3])]()
    else:
        translate_in_forks(calls)


def refuse_pythran(native: Any) -> None:
    """Leave a file that uses Pythran to the target's Python, since that needs numpy."""
    sys.modules["pythran"] = None  # type: ignore[assignment]
    module: Any = importlib.import_module("Cython.Compiler.Pythran")
    is_wanted = module.has_np_pythran
    module.has_np_pythran = lambda scope: is_wanted(scope) and native.give_way()


def main() -> None:
    native = sys.modules.get("_builder_native")
    try:
        if native:
            refuse_pythran(native)
        translate()
    except BaseException as error:
        # A setup.py may hide a failure, so only one that the target's Python would share may pass.
        is_verdict = isinstance(error, SystemExit) or type(error).__name__ == "CompileError"
        has_failed = not isinstance(error, SystemExit) or error.code
        if native and has_failed and not (is_verdict and native.IS_TARGETS_VERSION):
            native.give_way()
        raise


if __name__ == "__main__":
    main()
