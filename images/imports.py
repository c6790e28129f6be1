"""Loads a wheel's modules in a container that holds only Python and the runtime packages."""

from __future__ import annotations

import importlib
import json
import os
import re
import signal
import site
import sys
import zipfile

import wire

TYPE_CHECKING = False  # importing typing is slow under QEMU
if TYPE_CHECKING:
    from typing import Any

    from builder.sandbox.plans import ImportItem, ImportPlan

SITE = "/tmp/site"
SECONDS = 180
UNRESOLVED = re.compile(
    "undefined symbol|cannot open shared object|version `.*' not found|ELF (class|header|file)"
    "|does not define module export|file too short"
)
CRASHES = (signal.SIGSEGV, signal.SIGILL, signal.SIGBUS, signal.SIGFPE)


def unpack() -> None:
    with zipfile.ZipFile("/in/wheel") as wheel:
        for member in wheel.infolist():
            member.filename = re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member.filename)
            os.chmod(wheel.extract(member, SITE), 0o755)


def link_error(path: str, companions: Any) -> str:
    """Resolve every symbol now, without running the module's initialiser."""
    import contextlib
    import ctypes

    problem = ""
    for preload in ((), companions):
        # A package may load its own libraries first, to supply those that follow.
        for companion in preload:
            with contextlib.suppress(OSError):
                ctypes.CDLL(f"{SITE}/{companion}", os.RTLD_GLOBAL)
        try:
            ctypes.CDLL(f"{SITE}/{path}", os.RTLD_NOW)
            return ""
        except OSError as error:
            problem = str(error).replace(SITE + "/", "")
    return problem


def check(item: ImportItem, libraries: Any) -> Any:
    module, path = item["module"], item["path"]
    failure = None
    if module:
        try:
            importlib.import_module(module)
            return "ok", ""
        except BaseException as error:
            failure = error
    if path and (problem := link_error(path, libraries)):
        # A plug-in takes its symbols from whichever program loads it.
        plug_in = not item["extension"] and "undefined symbol" in problem
        return "noted" if plug_in else "broken", problem
    if failure is None:
        return "ok", ""
    detail = f"{type(failure).__name__}: {failure}".replace(SITE + "/", "")
    unresolved = isinstance(failure, ImportError) and UNRESOLVED.search(detail)
    # Careless C turns a refusal, or a missing dependency, into one of these two SystemErrors.
    refusal = re.search("unreported exception|with an (error|exception) set", detail)
    broken = path and (
        unresolved or (isinstance(failure, (SystemError, SyntaxError)) and not refusal)
    )
    return "broken" if broken else "noted", detail


def main() -> None:
    plan: ImportPlan = wire.plan()
    unpack()
    items = plan["items"]
    libraries = [item["path"] for item in items if not item["module"]]
    done = 0
    while done < len(items):
        # Results go through a file, so that a child which dies loses only its current module.
        child = os.fork()
        if child == 0:
            sys.path.remove("/kit")
            sys.argv[:] = [""]
            site.addsitedir(SITE)
            with open("/tmp/results", "w") as results:
                for item in items[done:]:
                    signal.alarm(SECONDS)
                    result, detail = check(item, libraries)
                    print(json.dumps([result, detail[:500]]), file=results, flush=True)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with open("/tmp/results") as results:
            answers = [json.loads(line) for line in results][: len(items) - done]
        if done + len(answers) < len(items):
            crashed = -status in CRASHES
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            answers.append(["broken" if crashed else "noted", f"loading it ended Python: {how}"])
        for result, detail in answers:
            name = items[done]["module"] or items[done]["path"]
            wire.send(module=name, result=result, detail=detail)
            done += 1


if __name__ == "__main__":
    main()
