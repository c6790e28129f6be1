"""Byte-compiles an unpacked wheel with the target's Python. None of the wheel's code runs."""

from __future__ import annotations

import contextlib
import os
import py_compile
import warnings
import zipfile

from images import wire


def main(args: wire.BytecodeArgs) -> None:
    warnings.simplefilter("ignore")
    names, jobs = args["sources"], args["jobs"]
    children = []
    for worker in range(jobs):
        children.append(os.fork())
        if children[-1] == 0:
            for number in range(worker, len(names), jobs):
                with contextlib.suppress(py_compile.PyCompileError):
                    py_compile.compile(
                        f"/tree/{names[number]}",
                        f"/tmp/{number}",
                        f"/env/{names[number]}",
                        doraise=True,
                        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
                    )
            os._exit(0)
    if any(os.waitpid(child, 0)[1] for child in children):
        raise SystemExit("a compiler process died")
    with zipfile.ZipFile("/tmp/bytecode.zip", "w") as archive:
        for number in range(len(names)):
            if os.path.exists(f"/tmp/{number}"):
                archive.write(f"/tmp/{number}", str(number))
    wire.send_file("/tmp/bytecode.zip")
