"""Tells when it was a requirement that killed Python, as one made for a newer processor does."""

from __future__ import annotations

import faulthandler
import functools
import importlib
import os
import re
import signal
import sys

from images import wire

_STACK = "/tmp/stack"
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)


def keep_stack() -> None:
    """Have this process write down where it is, if it crashes."""
    stack = os.open(_STACK, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    faulthandler.enable(stack, all_threads=False)

    def note_extension(event: str, details: tuple[object, ...]) -> None:
        # An extension leaves no frame on the stack. Only its import event has a file's name.
        if event == "import" and details[1]:
            with open(_STACK, "a") as file:
                file.write(f"Extension {details[0]}\n")

    sys.addaudithook(note_extension)


def guilty_requirement(args: wire.ImportArgs, seconds: int) -> str | None:
    """Name the module that was being imported at the crash, if it crashes without the wheel too."""
    module_frame = rf'File "{re.escape(args["site_packages"])}/(\S+)\.py", line \d+ in <module>'
    with open(_STACK, errors="replace") as file:
        earlier, _, latest = file.read().rpartition("Fatal Python error")  # forks write there too
    paths = reversed(re.findall(module_frame, latest))  # the outermost first
    modules = [path.removesuffix("/__init__").replace("/", ".") for path in paths]
    modules += re.findall(r"^Extension (\S+)$", earlier, re.MULTILINE)[-1:]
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
