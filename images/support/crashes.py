"""Tells when it was a requirement that killed Python, as one made for a newer processor does."""

from __future__ import annotations

import faulthandler
import functools
import importlib
import os
import re
import signal
import sys
from importlib.machinery import ExtensionFileLoader
from types import FrameType

from images import wire

_STACK = "/tmp/stack"
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)


def keep_stack() -> None:
    """Have this process write down where it is, if it crashes."""
    stack = os.open(_STACK, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    faulthandler.enable(stack, all_threads=False)

    def note_extensions(event: str, details: tuple[object, ...]) -> None:
        # A dumped stack does not name extensions. Only their import events have a file's name.
        if event == "import" and details[1]:
            with open(_STACK, "a") as file:
                print("Extensions", *_loading_extensions(), file=file)

    sys.addaudithook(note_extensions)


def _loading_extensions() -> list[str]:
    """Name the extensions that are being imported, the outermost first."""
    names: list[str] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        is_loading = frame.f_code.co_name in ("create_module", "exec_module")
        if is_loading and isinstance(loader := frame.f_locals.get("self"), ExtensionFileLoader):
            names.insert(0, loader.name)
        frame = frame.f_back
    return names


def guilty_requirement(args: wire.ImportArgs, seconds: int) -> str | None:
    """Name the module that was being imported at the crash, if it crashes without the wheel too."""
    module_frame = rf'File "{re.escape(args["site_packages"])}/(\S+)\.py", line \d+ in <module>'
    with open(_STACK, errors="replace") as file:
        earlier, _, latest = file.read().rpartition("Fatal Python error")  # forks write there too
    paths = reversed(re.findall(module_frame, latest))  # the outermost first
    modules = [path.removesuffix("/__init__").replace("/", ".") for path in paths]
    if notes := re.findall(r"^Extensions (.*)", earlier, re.MULTILINE):
        modules += notes[-1].split()
    own = frozenset(args["own_modules"])
    for module in modules:
        if module not in own:
            return module if _crashes_alone(module, own, seconds) else None
    return None


@functools.cache
def _crashes_alone(module: str, own: frozenset[str], seconds: int) -> bool:
    if not (child := os.fork()):
        try:
            wire.hide_scripts()
            # Python refuses to import a module that is entered as None.
            sys.modules.update(dict.fromkeys(own))  # type: ignore[arg-type]
            signal.alarm(seconds)
            importlib.import_module(module)
        finally:
            os._exit(0)
    return -os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in _CRASHES
