"""Loads a wheel's modules, in an environment that holds only the wheel and its requirements."""

from __future__ import annotations

import importlib
import json
import os
import re
import signal
import sys
from types import ModuleType

from images import wire
from images.support import crashes

TYPE_CHECKING = False  # importing typing is slow under QEMU
if TYPE_CHECKING:
    from collections.abc import Callable

    Answer = dict[str, object]

SECONDS = 240  # for one module; the host ends a container that is idle for five minutes
UNRESOLVED = re.compile(
    "undefined symbol|cannot open shared object|version `.*' not found|ELF (class|header|file)"
    "|does not define module export|file too short"
)
# How Python itself says that an extension is malformed. Packages raise SystemError too, to refuse
# a machine, and careless C turns any error into one.
MALFORMED = re.compile(
    r"PY_SSIZE_T_CLEAN|bad (call flags|argument|format)|\.c:\d+:|did not return"
    r"|uninitialized object|without (raising|setting) an|unknown (slot|opcode)"
    r"|[Tt]ype .* (has|does not)"
)


def link_error(path: str, args: wire.ImportArgs) -> str:
    """Resolve every symbol now, without running the module's initialiser."""
    import contextlib
    import ctypes

    site, problem = args["site_packages"], ""
    libraries = [item["path"] for item in args["items"] if not item["module"]]
    for preload in ([], libraries):
        # A package may load its own libraries first, to supply those that follow.
        for library in preload:
            with contextlib.suppress(OSError):
                ctypes.CDLL(f"{site}/{library}", os.RTLD_GLOBAL)
        try:
            ctypes.CDLL(f"{site}/{path}", os.RTLD_NOW)
            return ""
        except OSError as error:
            problem = str(error)
    return problem


def missing_module(error: BaseException) -> str | None:
    """Name the module that an error says is not there."""
    if isinstance(error, ModuleNotFoundError):
        return error.name
    # `from . import gone`, while the package's own __init__.py runs.
    match = re.match(r"cannot import name '(\w+)' from partially initialized", str(error))
    if match and isinstance(error, ImportError) and (error.path or "").endswith("/__init__.py"):
        return f"{error.name}.{match[1]}"
    return None


def held_by_its_package(module: str, path: str) -> bool:
    """Whether the package loads this extension under another name, as OpenCV's does."""
    if "." not in module:
        return False
    package = importlib.import_module(module.rpartition(".")[0])
    members = getattr(package, "__dict__", {}).values()
    return any(type(one) is ModuleType and vars(one).get("__file__") == path for one in members)


def load(module: str) -> None:
    """Import a module. If it is half of a cycle that works only from the other end, start there."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        if f"partially initialized module '{module}'" not in str(error):
            raise
        import traceback

        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        importlib.import_module(frame.f_globals["__name__"])
        importlib.import_module(module)


def first_cause(error: BaseException) -> str:
    """Describe what an error was raised from. pybind11 says only "initialization failed"."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return f" (from {type(chain[-1]).__name__}: {chain[-1]})" if chain[1:] else ""


def watch_ctypes(note: Callable[[object], None]) -> None:
    import ctypes.util

    def find_library(name: str) -> str | None:
        if not (found := find(name)):
            note(f"lib{name}.so.*")
        return found

    find, ctypes.util.find_library = ctypes.util.find_library, find_library
    sys.addaudithook(lambda event, args: note(args[0]) if event == "ctypes.dlopen" else None)


def trace_import(module: str) -> list[str]:
    """Import a module again, in a fork. List the libraries that it asks for, and where it fails."""
    reading, writing = os.pipe()

    def note(name: object) -> None:
        os.write(writing, f"{name}\n".encode(errors="replace"))

    if not (child := os.fork()):
        try:
            signal.alarm(SECONDS // 4)
            if "ctypes" in sys.modules:
                watch_ctypes(note)
            importlib.import_module(module)
        except BaseException as error:
            place = error.__traceback__
            while place:
                note(place.tb_frame.f_code.co_name)
                place = place.tb_next
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, errors="replace") as pipe:
        names = pipe.read(4000).split()
    os.waitpid(child, 0)
    return names


def check(item: wire.ImportItem, args: wire.ImportArgs) -> Answer:
    """Load one thing. `noted` is a failure that may be the machine's or a requirement's."""
    module, path = item["module"], item["path"]
    failure = None
    if module:
        try:
            if not (path and held_by_its_package(module, f"{args['site_packages']}/{path}")):
                load(module)
            return {"result": "ok", "detail": ""}
        except BaseException as error:
            failure = error
    if path and (problem := link_error(path, args)):
        # A plug-in takes its symbols from whichever program loads it.
        plug_in = not item["extension"] and "undefined symbol" in problem
        return {"result": "noted" if plug_in else "broken", "detail": problem}
    if failure is None:
        return {"result": "ok", "detail": ""}
    detail = f"{type(failure).__name__}: {failure}"
    unresolved = (
        isinstance(failure, ImportError)
        and failure.path in (None, f"{args['site_packages']}/{path}")
        and UNRESOLVED.search(detail)
    )
    invalid = isinstance(failure, SyntaxError) or (
        isinstance(failure, SystemError) and MALFORMED.search(detail)
    )
    result = "broken" if path and (unresolved or invalid) else "noted"
    detail += first_cause(failure)
    return {"result": result, "detail": detail, "missing": missing_module(failure)}


def check_all(items: list[wire.ImportItem], args: wire.ImportArgs) -> None:
    """Write an answer a line, so that if Python dies only its current module is lost."""
    crashes.keep_stack()
    wire.hide_scripts()
    sys.argv[:] = [""]
    pointless = False  # once a requirement is seen to be missing, more samples only cost time
    traced: set[object] = set()
    with open("/tmp/answers", "w") as answers:
        for item in items:
            signal.alarm(SECONDS)
            answer: Answer = {"result": "skipped", "detail": ""}
            if not (pointless and item["sample"]):
                answer = check(item, args)
            pointless |= args["incomplete"] and bool(answer.get("missing"))
            is_unexplained = answer["result"] == "noted" and not answer.get("missing")
            if is_unexplained and item["module"] and answer["detail"] not in traced:
                traced.add(answer["detail"])
                answer["trace"] = trace_import(item["module"])
            answer["detail"] = str(answer["detail"]).replace(args["site_packages"] + "/", "")[:500]
            print(json.dumps(answer), file=answers, flush=True)


def ending(status: int, args: wire.ImportArgs) -> Answer:
    """Answer for the module that ended Python."""
    if status == -signal.SIGALRM:
        return {"result": "noted", "detail": f"loading it took more than {SECONDS} s"}
    if status >= 0:
        return {"result": "noted", "detail": f"loading it ended Python with exit status {status}"}
    how = signal.strsignal(-status)
    if module := crashes.guilty_requirement(args, SECONDS):
        return {"result": "noted", "detail": f"{module}, which it requires, kills Python: {how}"}
    return {"result": "broken", "detail": f"it killed Python: {how}"}


def check_in_fork(items: list[wire.ImportItem], args: wire.ImportArgs) -> tuple[list[Answer], int]:
    """Return the answers that were given before Python ended, and its exit status."""
    if not (child := os.fork()):
        check_all(items, args)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with open("/tmp/answers") as file:
        return [json.loads(line) for line in file][: len(items)], status


def undefined_symbol(item: wire.ImportItem, args: wire.ImportArgs) -> str | None:
    """Look for one in an extension whose package ends Python before the extension is loaded."""
    if not (item["module"] and item["path"]):
        return None
    answers, _ = check_in_fork([{**item, "module": None}], args)
    # A missing library proves nothing, since a requirement may have been about to load it.
    details = (str(answer["detail"]) for answer in answers)
    return next((detail for detail in details if "undefined symbol" in detail), None)


def main(args: wire.ImportArgs) -> None:
    items = args["items"]
    while items:
        answers, status = check_in_fork(items, args)
        if len(answers) < len(items):
            last = ending(status, args)
            item = items[len(answers)]
            if last["result"] == "noted" and (problem := undefined_symbol(item, args)):
                last = {"result": "broken", "detail": f"{problem} (and {last['detail']})"}
            answers.append(last)
        for answer in answers:
            wire.send("ImportAnswer", **answer)
        items = items[len(answers) :]
